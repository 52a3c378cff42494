package fromjson

import (
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// Message fills a request of any route but a check's. The request keeps no reference to body.
//
// Fields have the names that the .proto file gives them. Numbers are JSON numbers, bytes are
// text, and a Timestamp is an RFC 3339 time, all as apijson.AppendMessage writes them.
func Message(body []byte, request proto.Message) error {
	s := newScanner(body, nil)
	return s.finish(s.message(request.ProtoReflect()))
}

// message recurses only as deep as the message's type nests, and the generator refuses a
// type that contains itself.
func (s *scanner) message(message protoreflect.Message) error {
	fields := message.Descriptor().Fields()
	read := make([]bool, fields.Len())
	return s.object(func(name string) error {
		field := fields.ByName(protoreflect.Name(name))
		if field == nil {
			return notAmong(fields)
		}
		if read[field.Index()] {
			return call.ErrRepeated
		}
		read[field.Index()] = true
		switch {
		case field.IsMap():
			return s.entries(field, message.Mutable(field).Map())
		case (field.IsList() || field.IsMap() || field.HasPresence()) && s.word("null"):
			return nil
		case field.IsList():
			return s.elements(field, message.Mutable(field).List())
		}
		value, err := s.value(field, message.NewField(field))
		if err == nil {
			message.Set(field, value)
		}
		return err
	})
}

func notAmong(fields protoreflect.FieldDescriptors) error {
	if fields.Len() == 0 {
		return bucket.Invalid("", "unknown field: this request has none")
	}
	names := make([]string, fields.Len())
	for i := range names {
		names[i] = string(fields.Get(i).Name())
	}
	return unknownField(strings.Join(names, ", "))
}

var errOneTooMany = bucket.Invalid("", "one too many: a list or an object may have at most %d entries", call.MaxEntries)

func (s *scanner) entries(field protoreflect.FieldDescriptor, entries protoreflect.Map) error {
	return s.table(func(name string) error {
		key := protoreflect.ValueOfString(strings.Clone(name)).MapKey()
		if entries.Has(key) {
			return call.ErrRepeated
		}
		if entries.Len() == call.MaxEntries {
			return errOneTooMany
		}
		value, err := s.value(field.MapValue(), entries.NewValue())
		if err == nil {
			entries.Set(key, value)
		}
		return err
	})
}

func (s *scanner) elements(field protoreflect.FieldDescriptor, list protoreflect.List) error {
	return s.list(func() error {
		if list.Len() == call.MaxEntries {
			return errOneTooMany
		}
		value, err := s.value(field, list.NewElement())
		if err == nil {
			list.Append(value)
		}
		return err
	})
}

// value reads one value of a field. If that is a message, it fills and returns empty.
func (s *scanner) value(field protoreflect.FieldDescriptor, empty protoreflect.Value) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.BoolKind:
		b, err := s.boolean()
		return protoreflect.ValueOfBool(b), err
	case protoreflect.Int64Kind:
		n, err := s.integer()
		return protoreflect.ValueOfInt64(n), err
	case protoreflect.Int32Kind:
		n, err := s.integer()
		if n < math.MinInt32 || n > math.MaxInt32 {
			err = errOutOfRange
		}
		return protoreflect.ValueOfInt32(int32(n)), err
	case protoreflect.Uint64Kind:
		n, err := s.integer()
		if n < 0 {
			err = bucket.Invalid("", "must not be negative")
		}
		return protoreflect.ValueOfUint64(uint64(n)), err
	case protoreflect.DoubleKind:
		f, err := s.float()
		return protoreflect.ValueOfFloat64(f), err
	case protoreflect.BytesKind:
		text, err := s.string()
		return protoreflect.ValueOfBytes([]byte(text)), err
	case protoreflect.MessageKind:
		if _, isTime := empty.Message().Interface().(*timestamppb.Timestamp); !isTime {
			return empty, s.message(empty.Message())
		}
		t, err := s.time()
		return protoreflect.ValueOfMessage(timestamppb.New(t).ProtoReflect()), err
	}
	// A string is read as leniently as an attribute, because a payment's id may be a number.
	text, err := s.attribute()
	return protoreflect.ValueOfString(strings.Clone(text)), err
}

var errOutOfRange = bucket.Invalid("", "is out of range")

func (s *scanner) float() (float64, error) {
	text, err := s.number("a number")
	if err != nil {
		return 0, err
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errOutOfRange
	}
	return f, nil
}

func (s *scanner) time() (time.Time, error) {
	text, err := s.string()
	if err != nil {
		return time.Time{}, err
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, bucket.Invalid("", "must be an RFC 3339 time, such as 2030-01-31T18:00:00Z")
	}
	return t, nil
}
