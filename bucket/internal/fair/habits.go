package fair

import (
	"maps"
	"time"
)

// A tenant's pressure rises by two with each denial, and falls by one with each grant and each
// pressureFades. So it stays high while more than a third of its calls are denied.
const (
	pressing      = 6
	maxPressure   = 2 * pressing
	pressureFades = 2 * time.Second
	// maxPressures is how many tenants of a class have theirs noted. The others count as modest.
	maxPressures = 256
)

// habits tells the tenants of a class that are pressing from those that are modest. What they owe
// does not, where there is too little for each greedy tenant to owe or hold something all the time.
type habits struct {
	pressures map[Tenant]pressure
	tidiedAt  time.Duration

	// modest is the last such tenant that called, at modestAt. Another last did at otherAt.
	modest            Tenant
	modestAt, otherAt time.Duration
}

type pressure struct {
	level, weight int32
	waits         bool
	at            time.Duration
}

func (p pressure) levelAt(now time.Duration) int32 {
	return p.level - int32(min((now-p.at)/pressureFades, time.Duration(p.level)))
}

func (h *habits) pressure(c *Call) int32 { return h.pressures[c.Tenant].levelAt(c.At) }

// modestBesides reports whether a modest tenant other than c's has called lately.
func (h *habits) modestBesides(c *Call) bool {
	if c.Tenant == h.modest {
		return c.At-h.otherAt <= remembered
	}
	return c.At-h.modestAt <= remembered
}

// note takes in a call and its answer. Nothing need be kept free for a caller that waits.
func (h *habits) note(c *Call, waits, denied bool) {
	before, known := h.pressures[c.Tenant]
	level := before.levelAt(c.At)
	if level < pressing && !waits {
		if c.Tenant != h.modest {
			h.otherAt = h.modestAt
		}
		h.modest, h.modestAt = c.Tenant, c.At
	}
	if denied {
		level = min(level+2, maxPressure)
	} else {
		level--
	}
	switch {
	case level <= 0 && known:
		delete(h.pressures, c.Tenant)
	case level > 0 && (known || h.makeRoom(c.At)):
		h.pressures[c.Tenant] = pressure{level: level, weight: int32(c.Weight), waits: waits, at: c.At}
	}
}

// makeRoom reports whether one more pressure can be noted.
func (h *habits) makeRoom(now time.Duration) bool {
	if h.pressures == nil {
		h.pressures = map[Tenant]pressure{}
	}
	if now-h.tidiedAt > pressureFades {
		h.tidiedAt = now
		maps.DeleteFunc(h.pressures, func(_ Tenant, p pressure) bool { return p.levelAt(now) == 0 })
	}
	return len(h.pressures) < maxPressures
}
