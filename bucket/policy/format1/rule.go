package format1

import (
	"strings"
	"unicode"

	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// rule returns what it inherits, with what fs sets.
func (l *draft) rule(fs fields, r compiled.Rule) compiled.Rule {
	l.size(fs, &r)
	// A variant with its own rate inherits no range, which was meant for another.
	if fs["rate"] != nil || fs["adaptive"] != nil {
		r.Adaptive = l.adaptive(fs["adaptive"], r.Rate)
	}
	r.Cost = fs["cost"].whole(r.Cost, 1, maxUnits)
	fs["name"].require(r.Capacity == 0 || r.Cost <= r.Capacity, "a cost within the capacity")
	if startsOn := fs["starts_on"]; startsOn != nil {
		r.StartsOn = int(startsOn.whole(0, 1, 31))
	}
	if status := fs["status"]; status != nil {
		r.Status = 429
		if status.word("429", "402") == "402" {
			r.Status = 402
		}
	}
	if message := fs["message"]; message != nil {
		lines := strings.FieldsFunc(message.text(), func(c rune) bool { return c == '\n' || c == '\r' || c == '\t' })
		r.Message = strings.Join(lines, " ")
		message.require(len(r.Message) <= 1024 && !strings.ContainsFunc(r.Message, unicode.IsControl), "a short message")
	}
	return r
}

// size sets r's rate and capacity.
func (l *draft) size(fs fields, r *compiled.Rule) {
	rate, slots, burst := fs["rate"], fs["max"], fs["burst"]
	if rate != nil {
		r.Unlimited = rate.is("unlimited")
		r.Rate = compiled.Rate{}
		if !r.Unlimited {
			r.Rate = rate.rate(&l.Limit)
		}
		r.Capacity = r.Rate.Count
	}
	if slots != nil {
		r.Unlimited = slots.is("unlimited")
		slots.require(l.Algorithm == concurrency && (r.Unlimited || rate == nil), "max on a concurrency limit, without a rate")
		r.Capacity = 0
		if !r.Unlimited {
			r.Capacity = slots.whole(0, 0, 10_000)
		}
	}
	if burst != nil {
		r.Capacity = burst.whole(0, 0, maxUnits)
		burst.require(l.refills() && !r.Unlimited, "a refill beside the burst")
		burst.require(r.Capacity > 0 || r.Rate.Count == 0, "a burst above zero")
		burst.require(r.Capacity == 0 || r.Rate.Count > 0 || l.Algorithm != leakyBucket, "a queue that drains")
	}
}
