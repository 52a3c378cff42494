package sheet

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/varco-limiter/varco/bucket"
)

// Object checks that a line is one JSON value, for Members to visit.
func Object(line string) (object json.RawMessage, _ error) {
	if err := json.Unmarshal([]byte(line), &object); err != nil {
		return nil, fmt.Errorf("not one JSON object on one line: %w", err)
	}
	return object, nil
}

// Members visits the members of a valid JSON object. A map would hide a repeated
// name. As over HTTP, null stands for an empty object and for nothing else.
func Members(field string, object json.RawMessage, visit func(name string, value json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') && opening != nil {
		return bucket.Invalid(field, "expected an object, found %s", kind(object))
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		name, _ := key.(string)
		if err := visit(name, value); err != nil {
			return err
		}
	}
	return nil
}

// kind names a value without quoting it, since attributes may be secrets.
func kind(value json.RawMessage) string {
	switch value[0] {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "a string"
	case 'n', 't', 'f':
		return string(value)
	}
	return "a number"
}

// Text reads a number or a boolean as it was written.
func Text(field string, value json.RawMessage) (text string, err error) {
	switch value[0] {
	case '{', '[', 'n':
		return "", bucket.Invalid(field, "expected a string, a number or a boolean, found %s", kind(value))
	case '"':
		err = json.Unmarshal(value, &text)
		return text, err
	}
	return string(value), nil
}
