package main

import (
	"cmp"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A direction says whether the server reads a message or writes it. The schemas here describe
// what packages fromjson and apijson do, and refuse a field that those cannot carry.
type direction int

const (
	request direction = iota
	answer
)

func (d *document) nameOf(m protoreflect.MessageDescriptor) string {
	return cmp.Or(d.names[m.Name()], string(m.Name()))
}

// message adds a message's schema to the document, and returns a reference to it.
func (d *document) message(m protoreflect.MessageDescriptor, way direction) object {
	name := d.nameOf(m)
	earlier, seen := d.directions[m.FullName()]
	switch byHand, _ := d.schemas[name].(object); {
	case d.building[m.FullName()]:
		d.refuse(m, "it contains itself, so its JSON could nest without bound")
	case seen && earlier != way:
		d.refuse(m, "it is in both a request and an answer, whose schemas differ: give each a message of its own")
	case !seen && byHand["type"] != nil:
		d.refuse(m, "%s has another schema named %s: rename the message", baseFile, name)
	case !seen:
		d.directions[m.FullName()], d.building[m.FullName()] = way, true
		d.schemas[name] = overlay(d.fields(m, way), byHand)
		d.building[m.FullName()] = false
	}
	return ref("schemas", name)
}

func (d *document) fields(m protoreflect.MessageDescriptor, way direction) object {
	properties := object{}
	var names []string
	for _, field := range fieldsOf(m) {
		properties[string(field.Name())] = d.field(field, way)
		names = append(names, string(field.Name()))
	}
	schema := described(m, object{"type": "object", "additionalProperties": false, "properties": properties})
	if way == answer && len(names) > 0 {
		schema["required"] = names // An answer has every field, zeros too.
	}
	return schema
}

func (d *document) field(f protoreflect.FieldDescriptor, way direction) object {
	switch {
	case f.ContainingOneof() != nil && !f.ContainingOneof().IsSynthetic():
		d.refuse(f, "the HTTP API has no oneof: use optional fields")
	case f.IsMap() && f.MapKey().Kind() != protoreflect.StringKind:
		d.refuse(f, "the HTTP API has maps only with strings as keys: use a repeated message")
	case f.IsMap() && f.Name() == "attributes" && way != answer:
		return ref("schemas", "Attributes")
	case f.IsMap():
		return described(f, object{"type": "object", "additionalProperties": d.value(f.MapValue(), way)})
	case f.IsList():
		return described(f, object{"type": "array", "items": d.value(f, way)})
	}
	schema := d.value(f, way)
	if schema["$ref"] != nil {
		schema = object{"allOf": []object{schema}} // OpenAPI 3.0 ignores whatever stands beside a $ref.
	}
	if f.Message() != nil || way == answer && f.HasPresence() {
		schema["nullable"] = true
	}
	return described(f, schema)
}

func (d *document) value(f protoreflect.FieldDescriptor, way direction) object {
	switch f.Kind() {
	case protoreflect.BoolKind:
		return object{"type": "boolean"}
	case protoreflect.StringKind, protoreflect.BytesKind:
		return object{"type": "string"}
	case protoreflect.Int32Kind, protoreflect.Int64Kind:
		return object{"type": "integer", "format": f.Kind().String()}
	case protoreflect.Uint64Kind:
		return object{"type": "integer", "format": "int64", "minimum": 0}
	case protoreflect.DoubleKind:
		return object{"type": "number"}
	case protoreflect.MessageKind:
		if f.Message().FullName() == "google.protobuf.Timestamp" {
			return object{"type": "string", "format": "date-time"}
		}
		return d.message(f.Message(), way)
	}
	d.refuse(f, "the HTTP API has no %s: use bool, string, bytes, int32, int64, uint64, double or a message", f.Kind())
	return object{}
}

func described(d protoreflect.Descriptor, schema object) object {
	if text := comment(d); text != "" {
		schema["description"] = text
	}
	return schema
}

func fieldsOf(m protoreflect.MessageDescriptor) []protoreflect.FieldDescriptor {
	fields := make([]protoreflect.FieldDescriptor, m.Fields().Len())
	for i := range fields {
		fields[i] = m.Fields().Get(i)
	}
	return fields
}
