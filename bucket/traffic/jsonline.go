package traffic

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// parseJSONLine reads the body of a check, with a time.
func parseJSONLine(line string, c *bucket.Check) (stamp time.Time, _ error) {
	object, err := jsonObject(line)
	if err != nil {
		return stamp, err
	}
	seen := map[string]bool{}
	err = members("", object, func(field string, value json.RawMessage) (err error) {
		if seen[field] {
			return bucket.Invalid(field, "is given twice")
		}
		seen[field] = true
		switch field {
		case "time":
			stamp, err = timeValue(value)
		case "cost":
			c.Cost, err = unitsValue(field, value)
		case "attributes":
			err = members(field, value, func(name string, value json.RawMessage) error {
				text, err := textValue(field+"."+name, value)
				c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: text})
				return err
			})
		case "units":
			err = members(field, value, func(name string, value json.RawMessage) error {
				units, err := unitsValue(field+"."+name, value)
				c.Units = append(c.Units, bucket.Amount{Unit: name, Units: units})
				return err
			})
		case "rates":
			err = members(field, value, func(name string, value json.RawMessage) error {
				rate, err := rateValue(field+"."+name, value)
				c.Rates = append(c.Rates, bucket.CallerRate{Limit: name, Rate: rate})
				return err
			})
		default:
			err = bucket.Invalid(field, "unknown field; expected time, attributes, cost, units or rates. Name other fields with --column")
		}
		return err
	})
	if err == nil && !seen["time"] {
		err = bucket.Invalid("time", "is missing; expected RFC 3339, such as "+exampleTime)
	}
	return stamp, err
}

func jsonObject(line string) (object json.RawMessage, _ error) {
	if err := json.Unmarshal([]byte(line), &object); err != nil {
		return nil, fmt.Errorf("not one JSON object on one line: %w", err)
	}
	return object, nil
}

// maxDepth is how far into nested objects a field is looked for.
const maxDepth = 8

// flatten adds the fields of any JSON object to a record. A nested one is named
// by its path, request.client_ip, and a list stands for its first entry, as the
// lines of a header do. Those of X-Forwarded-For are one list.
func flatten(prefix string, object json.RawMessage, depth int, into map[string]string) error {
	return members(prefix, object, func(name string, value json.RawMessage) error {
		name = prefix + fold(name)
		var lines []string
		if strings.HasSuffix(name, "xforwardedfor") && json.Unmarshal(value, &lines) == nil {
			into[name] = strings.Join(lines, ", ")
			return nil
		}
		var list []json.RawMessage
		if value[0] == '[' && json.Unmarshal(value, &list) == nil && len(list) > 0 {
			value = list[0]
		}
		if value[0] == '{' && depth < maxDepth {
			return flatten(name+".", value, depth+1, into)
		}
		into[name], _ = textValue(name, value) // what has no text is empty
		return nil
	})
}

// members visits the members of a valid JSON object. A map would hide a repeated
// name. As over HTTP, null stands for an empty object and for nothing else.
func members(field string, object json.RawMessage, visit func(name string, value json.RawMessage) error) error {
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

// textValue reads a number or a boolean as it was written.
func textValue(field string, value json.RawMessage) (text string, err error) {
	switch value[0] {
	case '{', '[', 'n':
		return "", bucket.Invalid(field, "expected a string, a number or a boolean, found %s", kind(value))
	case '"':
		err = json.Unmarshal(value, &text)
		return text, err
	}
	return string(value), nil
}

func unitsValue(field string, value json.RawMessage) (bucket.Units, error) {
	// Data tools write whole numbers as 5.0 or 1e3. A float holds them all exactly.
	n, err := strconv.ParseFloat(string(value), 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) > float64(bucket.MaxUnits) {
		return 0, bucket.Invalid(field, "expected a whole number from 0 to %d, found %.40s", bucket.MaxUnits, value)
	}
	return bucket.Units(n), nil
}

func rateValue(field string, value json.RawMessage) (bucket.Rate, error) {
	text, err := textValue(field, value)
	if err != nil {
		return bucket.Rate{}, err
	}
	rate, err := policy.ParseRate(text)
	if err != nil {
		return bucket.Rate{}, bucket.Invalid(field, "%v", err)
	}
	return rate, nil
}

const exampleTime = "2027-03-28T09:30:00Z"

func timeValue(value json.RawMessage) (time.Time, error) {
	text, err := textValue("time", value)
	if err != nil {
		return time.Time{}, err
	}
	// RFC 3339 allows lower case, and a space for the T. Go's layout does not.
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if stamp, err := time.Parse(layout, text); err == nil {
			return stamp, nil
		}
	}
	return time.Time{}, bucket.Invalid("time", "expected RFC 3339 with a zone, such as %s, found %.40s", exampleTime, value)
}
