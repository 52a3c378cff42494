// Package fromjson reads the JSON requests of the HTTP API, and Kafka's top-ups.
//
// It is stricter than encoding/json and protojson, which accept a repeated field or do not say
// which field is at fault. Every error here is a *bucket.InputError that names the field.
// It reads a check without allocating, which BenchmarkDecodeCheck compares with encoding/json.
package fromjson

import (
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// Call fills c from body, which its strings then point into.
func Call(body []byte, c *call.Call) error {
	s := newScanner(body, c.In)
	var err error
	if c.Op == call.Batch {
		err = s.batch(c)
	} else {
		err = s.check(c)
	}
	c.In = s.spare
	return s.finish(err)
}

// seen is the set of an object's fields that have been read.
type seen uint64

func (s *seen) again(field int) bool {
	was := *s&(1<<field) != 0
	*s |= 1 << field
	return was
}

func unknownField(known string) error {
	return bucket.Invalid("", "unknown field: the fields here are %s", known)
}

var batchFields = []string{"checks"}

func (s *scanner) batch(c *call.Call) error {
	given := false
	err := s.fields(batchFields, func(string) error {
		given = true
		return s.list(func() error { return s.check(c) })
	})
	if err == nil && !given {
		return bucket.Invalid("checks", "is required")
	}
	return err
}

func (s *scanner) check(c *call.Call) error {
	draft, err := c.Add()
	if err != nil {
		return err
	}
	const attributes, cost, units, rates, ttl, id, wait, incoming = 0, 1, 2, 3, 4, 5, 6, 7
	var fields seen
	err = s.object(func(name string) error {
		var field int
		switch {
		case name == "attributes":
			field = attributes
		case name == "cost":
			field = cost
		case name == "units":
			field = units
		case name == "rates":
			field = rates
		case name == "incoming":
			field = incoming
		case name == "ttl_ms" && c.Op == call.Reserve:
			field = ttl
		case name == "wait_ms" && c.Op.Waits():
			field = wait
		case name == "id" && c.Op == call.Charge:
			field = id
		default:
			return unknownField(fieldsOf(c.Op))
		}
		if fields.again(field) {
			return call.ErrRepeated
		}
		switch field {
		case attributes:
			return s.attributes(&draft)
		case units:
			return s.units(&draft)
		case rates:
			return s.rates(&draft)
		case incoming:
			return s.incoming(c)
		case id:
			return s.chargeID(&draft)
		}
		n, err := s.integer()
		switch {
		case err != nil:
		case field == cost:
			err = draft.Cost(n)
		case field == wait:
			err = draft.Wait(n)
		default:
			c.TTL, err = call.TTL(n)
		}
		return err
	})
	draft.Finish()
	return err
}

func fieldsOf(op call.Op) string {
	const common = "attributes, cost, units, rates, incoming"
	switch op {
	case call.Reserve:
		return common + ", ttl_ms, wait_ms"
	case call.Charge:
		return common + ", id"
	case call.Limits, call.Block:
		return common
	}
	return common + ", wait_ms"
}

// chargeID takes a number too, as a grant's id may be one. An empty id is refused: its sender
// would believe that a retry is safe.
func (s *scanner) chargeID(draft *call.Draft) error {
	id, err := s.attribute()
	if err != nil {
		return err
	}
	if id == "" {
		return bucket.Invalid("", "must not be empty")
	}
	draft.ChargeID(id)
	return nil
}

func (s *scanner) attributes(draft *call.Draft) error {
	return s.table(func(name string) error {
		value, err := s.attribute()
		if err != nil {
			return err
		}
		return draft.Attribute(name, value)
	})
}

func (s *scanner) units(draft *call.Draft) error {
	return s.table(func(unit string) error {
		n, err := s.integer()
		if err != nil {
			return err
		}
		return draft.Units(unit, n)
	})
}

func (s *scanner) rates(draft *call.Draft) error {
	return s.table(func(limit string) error {
		rate, err := s.string()
		if err != nil {
			return err
		}
		return draft.Rate(limit, rate)
	})
}
