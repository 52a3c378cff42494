package traffic

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/sheet"
)

// A record is a row of CSV or an object of JSON: texts by folded name.
type record interface {
	value(column string) (text string, present bool, _ error)
}

const unitPrefix = "units."

// Column says where a record has one part of a check.
type Column struct {
	part string
	from []string
}

// ParseColumn reads PART=COLUMN. The part is time, cost, wait_ms, duration_ms, units.NAME
// or an attribute. Columns joined by + are summed, or else joined by a space.
// With none the part is not read: a column named cost may hold money.
func ParseColumn(text string) (Column, error) {
	part, from, ok := strings.Cut(text, "=")
	c := Column{part: strings.TrimSpace(part)}
	if from != "" || c.part == "time" {
		c.from = strings.Split(from, "+")
	}
	if !ok || c.part == "" || c.part == unitPrefix || slices.ContainsFunc(c.from, func(name string) bool { return sheet.Fold(name) == "" }) {
		return c, fmt.Errorf("%q must be NAME=COLUMN, such as ip=client or units.tokens=input+output", text)
	}
	return c, nil
}

// A field is a part of a check, and the columns in which it is looked for.
type field struct {
	Column
	// folded is from, as records know it. Unless they are named, it starts with the
	// column in which a log's format gives the part.
	folded []string
	// named says that all the columns must be there. Otherwise the first that is
	// there counts, and there may be none.
	named bool
	// isDuration tells the request's duration from an attribute of the same name.
	isDuration bool
}

// records reads checks from one file's records.
type records struct {
	fields []*field // the time first
	// timeColumns has the names by which a header is known.
	timeColumns []string
	// named says that the user named columns.
	named bool
	clock clock
	texts []string
}

func newRecords(o *Options) *records {
	r := &records{named: len(o.Columns) > 0, clock: newClock(o.Zone, o.Dates)}
	readsDuration := !slices.ContainsFunc(o.For, usesDurationName)
	add := func(c Column, named bool) {
		f := &field{Column: c, named: named, isDuration: readsDuration && c.part == durationPart}
		if !named {
			f.folded = []string{fromLog + c.part}
		}
		for _, name := range c.from {
			f.folded = append(f.folded, sheet.Fold(name))
		}
		if i := slices.IndexFunc(r.fields, func(f *field) bool { return f.part == c.part }); i >= 0 {
			r.fields[i] = f
		} else {
			r.fields = append(r.fields, f)
		}
	}
	add(Column{"time", []string{"timestamp", "datetime", "time", "ts", "created_at", "date"}}, false)
	add(Column{"cost", []string{"cost"}}, false)
	add(Column{"wait_ms", []string{"wait_ms"}}, false)
	if readsDuration {
		add(Column{durationPart, []string{durationPart}}, false)
	}
	for _, p := range o.For {
		for _, name := range p.Attributes() {
			if name != "time" && name != "cost" && name != "wait_ms" {
				add(Column{name, []string{name, "attributes." + name}}, false)
			}
		}
		for _, l := range p.Limits {
			for _, unit := range l.UnitNames() {
				add(Column{unitPrefix + unit, []string{unitPrefix + unit, unit}}, false)
			}
		}
	}
	if o.Enrich != nil {
		add(Column{"ip", []string{"ip", "attributes.ip"}}, false)
	}
	for _, c := range o.Columns {
		add(c, true)
	}
	r.timeColumns = r.fields[0].folded
	return r
}

type object map[string]string

func (o object) value(column string) (string, bool, error) {
	text, ok := o[column]
	return text, ok, nil
}

func newObject(line string) (object, error) {
	source, err := sheet.Object(line)
	if err != nil {
		return nil, err
	}
	fields := object{}
	return fields, flatten("", source, 1, fields)
}

// forwardedFor finds the column that goes with one for the peer.
var forwardedFor = field{folded: []string{"xforwardedfor", "httpxforwardedfor", "forwardedfor", "xff"}}

// address puts the hops that a record has in a column of their own before its peer.
func address(rec record, f *field, peer string) string {
	_, complete, _ := rec.value(fromLog + "ip")
	if complete && !f.named {
		return peer
	}
	forwarded, _ := forwardedFor.read(rec, nil) // of two such columns, neither is read
	return hops(strings.Join(forwarded, ""), peer)
}

// parse fills in request, and returns the record's time.
func (r *records) parse(rec record, request *Request) (stamp time.Time, err error) {
	c := &request.Check
	for _, f := range r.fields {
		r.texts, err = f.read(rec, r.texts[:0])
		if err != nil {
			return stamp, bucket.Invalid(f.part, "%v", err)
		}
		switch unit, isUnit := strings.CutPrefix(f.part, unitPrefix); {
		case f.part == "time":
			stamp, err = r.time(rec, strings.Join(r.texts, " "))
		case len(r.texts) == 0:
		case f.part == "cost":
			c.Cost, err = sum(r.texts)
		case f.part == "wait_ms":
			c.Wait, err = waitValue(r.texts...)
		case f.isDuration:
			request.Duration, err = durationValue(time.Millisecond, r.texts...)
		case f.part == "ip":
			c.Attributes = append(c.Attributes, bucket.Attribute{Name: f.part, Value: address(rec, f, strings.Join(r.texts, " "))})
		case isUnit:
			c.Units = append(c.Units, bucket.Amount{Unit: unit})
			c.Units[len(c.Units)-1].Units, err = sum(r.texts)
		default:
			c.Attributes = append(c.Attributes, bucket.Attribute{Name: f.part, Value: strings.Join(r.texts, " ")})
		}
		if err != nil {
			return stamp, bucket.Invalid(f.part, "%v", err)
		}
	}
	return stamp, nil
}

// read appends f's texts that are not empty. Logs write - for an empty one.
func (f *field) read(rec record, texts []string) ([]string, error) {
	for i, column := range f.folded {
		text, present, err := rec.value(column)
		if _, sparse := rec.(object); err == nil && f.named && !present && !sparse {
			err = fmt.Errorf("the header has no column %q", f.from[i])
		}
		if err != nil {
			return texts, err
		}
		if text != "" && text != "-" {
			texts = append(texts, text)
		}
		if present && !f.named {
			break
		}
	}
	return texts, nil
}

// time reads text, which may be a time of day beside a column with the date.
func (r *records) time(rec record, text string) (time.Time, error) {
	if colon := strings.IndexByte(text, ':'); colon == 1 || colon == 2 {
		if date, _, _ := rec.value("date"); date != "" {
			text = date + " " + text
		}
	}
	return r.clock.parse(text)
}

var (
	// grouped is a number in thousands, in any way but by a point.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}([,_'’\p{Zs}]\d{3})+$`)
	// pointed could be a thousand times as much.
	pointed = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

func sum(texts []string) (total bucket.Units, _ error) {
	for _, text := range texts {
		number := strings.Replace(text, ",", ".", 1) // 5,0
		switch {
		case len(text) < len("1,000"):
		case pointed.MatchString(text):
			return 0, fmt.Errorf("the point in %q could mark thousands or decimals; write the number without it", text)
		case grouped.MatchString(text):
			number = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsDigit(r) }), "")
		}
		// Data tools write whole numbers as 5.0 or 1e3. A float holds them all exactly.
		n, err := strconv.ParseFloat(number, 64)
		if err != nil || n != math.Trunc(n) || n < 0 || n > float64(bucket.MaxUnits-total) {
			return 0, fmt.Errorf("expected a whole number from 0 to %d, found %.40q", bucket.MaxUnits, text)
		}
		total += bucket.Units(n)
	}
	return total, nil
}

// waitValue reads a wait_ms.
func waitValue(texts ...string) (time.Duration, error) {
	ms, err := sum(texts)
	if most := bucket.MaxWait.Milliseconds(); err == nil && int64(ms) > most {
		return 0, fmt.Errorf("expected milliseconds from 0 to %d, found %d", most, ms)
	}
	return time.Duration(ms) * time.Millisecond, err
}
