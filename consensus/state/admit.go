package state

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// A leader looks at each proposal before it appends it, because an entry that cannot be read
// stops a replica, at every start.

// Readable reports whether this version could apply p.
func (p Proposal) Readable() bool {
	_, _, err := p.needs()
	return err == nil
}

// Admit returns p as the log holds it, or why the region's leader must not append it.
func (v *View) Admit(p Proposal, at bucket.Instant) (entry []byte, _ Refusal) {
	needs, raises, err := p.needs()
	switch {
	case err != nil:
		return nil, Unreadable
	case needs > v.Level():
		return nil, Early
	}
	return p.entry(max(v.Level(), raises), at), ""
}

// needs returns the level that a region must have for its log to take p. A Raise needs none,
// and is the first entry in the format of the level that it raises to.
func (p Proposal) needs() (needs, raises Level, err error) {
	if len(p) == 0 {
		return 0, 0, wire.ErrMalformed
	}
	switch p[0] {
	case kindCommit, kindFollowing:
		needs, err = Commit(p).needs()
	case kindReport:
		needs, err = Report(p).needs()
	case kindUsage:
		needs, err = UsageReport(p).needs()
	case kindCommand:
		var c Command
		if err := decodeJSON(p[1:], &c); err != nil {
			return 0, 0, err
		}
		if c.Raise != nil {
			return 0, c.Raise.To, checkFormat(int(c.Raise.To))
		}
		needs, err = c.needs()
	default:
		err = ErrNewerFormat
	}
	return needs, 0, err
}

func (c *Command) needs() (Level, error) {
	if *c == (Command{}) {
		return 0, wire.ErrMalformed
	}
	for _, f := range features {
		if f.needs == nil {
			continue
		}
		level, err := f.needs(c)
		if level > Level1 || err != nil {
			return level, err
		}
	}
	if c.Audit != nil {
		return Level2, nil
	}
	return Level1, nil
}
