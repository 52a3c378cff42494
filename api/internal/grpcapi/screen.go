package grpcapi

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/bucket"
)

// An empty entry of a list takes two bytes on the wire, and a hundred once it is decoded. So the
// entries of a generated message are counted first, by its descriptor, which covers every method
// of every service. The decoders that fill a call have bounds of their own.

// maxFields bounds the fields of one request at all depths, since lists within lists multiply.
const maxFields = 200_000

var errTooManyFields = bucket.Invalid("", "has too many fields: a request may have %d in all", maxFields)

// screened is what the codec receives a generated message into. The refusal is a field, because
// gRPC would turn the codec's own error into INTERNAL.
type screened struct {
	message proto.Message
	bytes   int
	refusal error
}

// receiveScreened receives a request, and returns how many bytes it took off the connection.
func receiveScreened(receive func(any) error, request any) (bytes int, err error) {
	if c, ok := request.(*call.Call); ok {
		err = receive(c)
		return messagePrefix + len(c.In), err
	}
	s := &screened{message: request.(proto.Message)}
	err = receive(s)
	if err == nil {
		err = render.Status(s.refusal)
	}
	return messagePrefix + s.bytes, err
}

func (s *screened) decode(b []byte) error {
	s.bytes = len(b)
	fieldsLeft := maxFields
	s.refusal = screen(b, s.message.ProtoReflect().Descriptor(), &fieldsLeft)
	if s.refusal != nil {
		s.refusal = withinRequest(s.refusal)
		return nil
	}
	return proto.Unmarshal(b, s.message)
}

// screen refuses a message that has too many entries. It recurses only as deep as the message's
// type nests, and no request contains itself.
func screen(b []byte, message protoreflect.MessageDescriptor, fieldsLeft *int) error {
	fields := message.Fields()
	var entries map[protoreflect.FieldDescriptor]int
	r := wire.Read(b)
	for r.Next() {
		*fieldsLeft--
		if *fieldsLeft < 0 {
			return errTooManyFields
		}
		number, kind := protowire.DecodeTag(r.Tag)
		field := fields.ByNumber(number)
		if field == nil {
			continue
		}
		var err error
		if field.Cardinality() == protoreflect.Repeated {
			if entries == nil {
				entries = map[protoreflect.FieldDescriptor]int{}
			}
			entries[field] += entriesIn(field, kind, r.Bytes)
			if entries[field] > call.MaxEntries {
				err = call.ErrTooManyEntries
			}
		}
		if err == nil && kind == protowire.BytesType && field.Message() != nil {
			err = screen(r.Bytes, field.Message(), fieldsLeft)
		}
		if err != nil {
			return call.Within(string(field.Name()), err)
		}
	}
	return r.Err
}

// entriesIn returns how many entries one occurrence of a repeated field has. Numbers may be packed.
func entriesIn(field protoreflect.FieldDescriptor, kind protowire.Type, b []byte) (entries int) {
	if kind != protowire.BytesType {
		return 1
	}
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.StringKind, protoreflect.BytesKind:
		return 1
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return len(b) / 8
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return len(b) / 4
	}
	for _, octet := range b {
		if endsVarint := octet < 0x80; endsVarint {
			entries++
		}
	}
	return entries
}
