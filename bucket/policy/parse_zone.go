package policy

import (
	_ "embed" // for the zones' names
	"strings"
	"time"
)

// zoneNames has the zones that are built into the binary, one a line. Every node
// loads the policy from the log and stops if it cannot, so this list says which
// names exist, and never the host: time.LoadLocation alone also takes localtime,
// posix/Europe/Rome, a zone newer than ours, and on some file systems any letter
// case. A name can be added, but never removed.
//
//go:embed zones.txt
var zoneNames string

func (p *parser) zone(f field) *time.Location {
	const what = "a zone's IANA name, such as Europe/Rome, America/New_York or UTC"
	text, ok := p.text(f, what)
	if !ok || strings.EqualFold(text, "UTC") {
		return nil
	}
	zone := Zone(text)
	if zone == nil {
		p.fail(f.Line, "timezone: unknown zone %s; expected %s", quote(text), what)
	}
	return zone
}

// Zone returns the zone that a policy means by that name, or nil.
func Zone(text string) *time.Location {
	for name := range strings.FieldsSeq(zoneNames) {
		if !strings.EqualFold(name, text) {
			continue
		}
		// Where the host's file is missing or broken, the built-in one is used.
		if zone, err := time.LoadLocation(name); err == nil {
			return zone
		}
	}
	return nil
}
