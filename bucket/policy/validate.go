package policy

import "github.com/varco-limiter/varco/bucket"

// validate returns the first fault in what a caller sent.
func (p *Policy) validate(c *bucket.Check, use purpose) error {
	if err := validateAttributes(c.Attributes); err != nil {
		return err
	}
	least := bucket.Units(0)
	if use == charging {
		least = -bucket.MaxUnits
	}
	if c.Cost < least || c.Cost > bucket.MaxUnits {
		return outOfRange("cost", c.Cost, least)
	}
	if len(c.Units) > bucket.MaxAttributes {
		return tooMany("units", len(c.Units))
	}
	for i, a := range c.Units {
		if !validName(a.Unit) {
			return badName("units", a.Unit)
		}
		if a.Units < least || a.Units > bucket.MaxUnits {
			return outOfRange("units."+a.Unit, a.Units, least)
		}
		for _, earlier := range c.Units[:i] {
			if earlier.Unit == a.Unit {
				return repeated("units." + a.Unit)
			}
		}
	}
	return p.validateRates(c.Rates)
}

func validateAttributes(attributes []bucket.Attribute) error {
	if len(attributes) > bucket.MaxAttributes {
		return tooMany("attributes", len(attributes))
	}
	for i, a := range attributes {
		if !validName(a.Name) {
			return badName("attributes", a.Name)
		}
		if len(a.Value) > bucket.MaxValueBytes {
			return bucket.Invalid("attributes."+a.Name, "has %d bytes; the most is %d", len(a.Value), bucket.MaxValueBytes)
		}
		for _, earlier := range attributes[:i] {
			if earlier.Name == a.Name {
				return repeated("attributes." + a.Name)
			}
		}
	}
	return nil
}

func (p *Policy) validateRates(rates []bucket.CallerRate) error {
	if len(rates) > bucket.MaxAttributes {
		return tooMany("rates", len(rates))
	}
	for i, carried := range rates {
		if !validName(carried.Limit) {
			return badName("rates", carried.Limit)
		}
		l := p.Named(carried.Limit)
		if l == nil {
			// No suggestion: a caller must not learn the names of hidden limits.
			return bucket.Invalid("rates."+carried.Limit, "the policy has no limit of this name")
		}
		if !l.CallerRate {
			return bucket.Invalid("rates."+carried.Limit, "this limit does not have caller_rate: true")
		}
		if err := checkCallerRate(l, carried); err != nil {
			return bucket.Invalid("rates."+carried.Limit, "%v", err)
		}
		for _, earlier := range rates[:i] {
			if earlier.Limit == carried.Limit {
				return repeated("rates." + carried.Limit)
			}
		}
	}
	return nil
}

func validName(name string) bool { return name != "" && len(name) <= bucket.MaxNameBytes }

func badName(field, name string) error {
	return bucket.Invalid(field, "a name has %d bytes; expected 1 to %d", len(name), bucket.MaxNameBytes)
}

func tooMany(field string, count int) error {
	return bucket.Invalid(field, "has %d entries; the most is %d", count, bucket.MaxAttributes)
}

func repeated(field string) error { return bucket.Invalid(field, "is given twice") }

func outOfRange(field string, amount, least bucket.Units) error {
	if amount < 0 && least == 0 {
		return bucket.Invalid(field, "must not be negative, but is %d", amount)
	}
	return bucket.Invalid(field, "%d is out of range; expected %d to %d", amount, least, bucket.MaxUnits)
}
