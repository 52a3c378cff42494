package admin

import "github.com/varco-limiter/varco/bucket"

// A limit without `per` has one bucket, which any attributes name. So a change that is meant for
// user=ada would reach everyone. But callers also pass a check's whole attributes, to name the bucket that
// the check met. The more harm a change can do, the less readily its attributes are taken for those.

// A harm is how much a change costs if it reaches everyone by mistake.
type harm uint8

const (
	// passing is a reset, a grant or a deletion. It is refused for a lone attribute that the limit has no use for.
	passing harm = iota
	// lasting is an override's numbers. They are refused unless the limit has a use for some attribute.
	lasting
	// outage is a block. It covers every variant, so it is refused for any attribute.
	outage
)

// subjectToChange is oneSubject for a call that changes something.
func (s *Service) subjectToChange(limit string, given map[string]string, h harm) ([]bucket.Attribute, error) {
	attributes, err := s.oneSubject(limit, given)
	p := s.Node.Policy()
	if err != nil || p == nil || len(given) == 0 {
		return attributes, err
	}
	shared, used := p.Shared(limit, attributes)
	harmless := used && h != outage || len(given) > 1 && h == passing
	if !shared || harmless {
		return attributes, nil
	}
	return nil, bucket.Invalid("attributes", "limit %q has no `per`, and so one bucket for everyone: this would reach them all. "+
		"If that is meant, give no attributes; for one subject, use a limit that counts by it", limit)
}
