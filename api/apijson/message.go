package apijson

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// AppendMessage appends one of the API's answers, under its fields' own names.
// Unlike protojson it writes 64-bit integers as numbers and bytes as text. Zeros
// are written too, and an absent message or time is null.
func AppendMessage(b []byte, m proto.Message) []byte {
	if t, ok := m.(*timestamppb.Timestamp); ok {
		return appendString(b, t.AsTime().Format(time.RFC3339Nano))
	}
	message := m.ProtoReflect()
	fields := message.Descriptor().Fields()
	b = append(b, '{')
	for i := range fields.Len() {
		if i > 0 {
			b = append(b, ',')
		}
		field := fields.Get(i)
		b = append(appendString(b, string(field.Name())), ':')
		switch {
		case field.IsMap():
			b = appendMap(b, message.Get(field).Map())
		case field.IsList():
			b = appendList(b, message.Get(field).List())
		case field.HasPresence() && !message.Has(field):
			b = append(b, "null"...)
		default:
			b = appendValue(b, message.Get(field))
		}
	}
	return append(b, '}')
}

func appendList(b []byte, list protoreflect.List) []byte {
	b = append(b, '[')
	for i := range list.Len() {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendValue(b, list.Get(i))
	}
	return append(b, ']')
}

// appendMap writes the entries in the order of their keys, which are strings.
func appendMap(b []byte, entries protoreflect.Map) []byte {
	var keys []string
	for key := range entries.Range {
		keys = append(keys, key.String())
	}
	slices.Sort(keys)
	b = append(b, '{')
	for i, key := range keys {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendValue(append(appendString(b, key), ':'), entries.Get(protoreflect.ValueOfString(key).MapKey()))
	}
	return append(b, '}')
}

func appendValue(b []byte, value protoreflect.Value) []byte {
	switch v := value.Interface().(type) {
	case protoreflect.Message:
		return AppendMessage(b, v.Interface())
	case string:
		return appendString(b, v)
	case []byte:
		return appendString(b, strings.ToValidUTF8(string(v), "\uFFFD"))
	case bool:
		return strconv.AppendBool(b, v)
	case float64:
		return strconv.AppendFloat(b, v, 'f', -1, 64)
	case uint32, uint64:
		return strconv.AppendUint(b, value.Uint(), 10)
	default:
		return strconv.AppendInt(b, value.Int(), 10)
	}
}
