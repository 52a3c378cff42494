package traffic

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/sheet"
)

// parseJSONLine reads the body of a check, with a time and perhaps a duration.
func parseJSONLine(line string, r *Request) (stamp time.Time, _ error) {
	c := &r.Check
	object, err := sheet.Object(line)
	if err != nil {
		return stamp, err
	}
	seen := map[string]bool{}
	err = sheet.Members("", object, func(field string, value json.RawMessage) (err error) {
		if seen[field] {
			return bucket.Invalid(field, "is given twice")
		}
		seen[field] = true
		switch field {
		case "time":
			stamp, err = timeValue(value)
		case "cost":
			c.Cost, err = unitsValue(field, value)
		case "wait_ms":
			c.Wait, err = waitValue(string(value))
			if err != nil {
				err = bucket.Invalid(field, "%v", err)
			}
		case durationPart:
			r.Duration, err = durationMember(value)
		case "attributes":
			err = sheet.Members(field, value, func(name string, value json.RawMessage) error {
				text, err := sheet.Text(field+"."+name, value)
				c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: text})
				return err
			})
		case "units":
			err = sheet.Members(field, value, func(name string, value json.RawMessage) error {
				units, err := unitsValue(field+"."+name, value)
				c.Units = append(c.Units, bucket.Amount{Unit: name, Units: units})
				return err
			})
		case "rates":
			err = sheet.Members(field, value, func(name string, value json.RawMessage) error {
				carried, err := rateValue(field+"."+name, name, value)
				c.Rates = append(c.Rates, carried)
				return err
			})
		default:
			err = bucket.Invalid(field, "unknown field; expected time, attributes, cost, units, rates, wait_ms or duration_ms. Name other fields with --column")
		}
		return err
	})
	if err == nil && !seen["time"] {
		err = bucket.Invalid("time", "is missing; expected RFC 3339, such as "+exampleTime)
	}
	return stamp, err
}

// maxDepth is how far into nested objects a field is looked for.
const maxDepth = 8

// flatten adds the fields of any JSON object to a record. A nested one is named
// by its path, request.client_ip, and a list stands for its first entry, as the
// lines of a header do. Those of X-Forwarded-For are one list.
func flatten(prefix string, object json.RawMessage, depth int, into map[string]string) error {
	return sheet.Members(prefix, object, func(name string, value json.RawMessage) error {
		name = prefix + sheet.Fold(name)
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
		into[name], _ = sheet.Text(name, value) // what has no text is empty
		return nil
	})
}

func unitsValue(field string, value json.RawMessage) (bucket.Units, error) {
	// Data tools write whole numbers as 5.0 or 1e3. A float holds them all exactly.
	n, err := strconv.ParseFloat(string(value), 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) > float64(bucket.MaxUnits) {
		return 0, bucket.Invalid(field, "expected a whole number from 0 to %d, found %.40s", bucket.MaxUnits, value)
	}
	return bucket.Units(n), nil
}

// durationMember takes null for a request whose duration is not known.
func durationMember(value json.RawMessage) (time.Duration, error) {
	if string(value) == "null" {
		return 0, nil
	}
	d, err := durationValue(time.Millisecond, strings.Trim(string(value), `"`))
	if err != nil {
		return 0, bucket.Invalid(durationPart, "%v", err)
	}
	return d, nil
}

func rateValue(field, limit string, value json.RawMessage) (bucket.CallerRate, error) {
	text, err := sheet.Text(field, value)
	if err != nil {
		return bucket.CallerRate{}, err
	}
	carried, err := policy.ParseCallerRate(limit, text)
	if err != nil {
		return carried, bucket.Invalid(field, "%v", err)
	}
	return carried, nil
}

const exampleTime = "2027-03-28T09:30:00Z"

func timeValue(value json.RawMessage) (time.Time, error) {
	text, err := sheet.Text("time", value)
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
