package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/node"
)

const (
	warnedPlan = "algorithm: fixed_window, rate: 1000/month, allowance: 100, notify: [80%, 100%]"
	// warningLag is ample for use to reach the log, fire, and be delivered.
	warningLag = 8 * time.Second
)

// mailbox is the receiver of every node's webhook.
type mailbox struct {
	mu   sync.Mutex
	down bool
	// onTake, if set, runs once, after a warning is taken and before its sender hears so.
	onTake func(from string)
	taken  []warning.Event
}

type mailSlot struct {
	*mailbox
	from string
}

func (m mailSlot) Send(_ context.Context, e *warning.Event) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.down {
		return errors.New("the mailbox is down")
	}
	m.taken = append(m.taken, *e)
	if m.onTake != nil {
		m.onTake(m.from)
		m.onTake = nil
	}
	return nil
}

func (m *mailbox) set(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// mailbox gives every node that starts from now on one receiver.
func (c *cluster) mailbox() *mailbox {
	m := new(mailbox)
	c.settings = func(cfg *node.Config) {
		cfg.Receivers = map[warning.Channel]warning.Receiver{warning.Webhook: mailSlot{m, cfg.Name}}
	}
	return m
}

// read returns each warning once, as a receiver that drops repeats by ID sees them, and how many it dropped.
func (m *mailbox) read() (events []warning.Event, repeats int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := map[warning.ID]bool{}
	for _, e := range m.taken {
		if !seen[e.ID] {
			seen[e.ID], events = true, append(events, e)
		}
	}
	return events, len(m.taken) - len(events)
}

// wantMail waits out the lag, and compares all that has come, as "user 80%", in order of user.
func (c *cluster) wantMail(m *mailbox, when string, expected ...string) {
	c.t.Helper()
	time.Sleep(warningLag)
	events, _ := m.read()
	slices.SortStableFunc(events, func(a, b warning.Event) int { return strings.Compare(a.Attributes["user"], b.Attributes["user"]) })
	var got []string
	for _, e := range events {
		got = append(got, fmt.Sprint(e.Attributes["user"], " ", e.Percent))
	}
	want(c, "the warnings "+when, strings.Join(got, ", "), strings.Join(expected, ", "))
}

func (c *cluster) wantNoRepeats(m *mailbox) {
	c.t.Helper()
	_, repeats := m.read()
	want(c, "repeated deliveries", repeats, 0)
}

func TestOneWarningForEachThresholdSubjectAndWindow(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		nodes := c.found(3, oneLimit(warnedPlan))
		c.check(nodes[0], "ann", 799)
		c.check(nodes[1], "bob", 1000)
		c.wantMail(m, "one unit short", "bob 80%", "bob 100%")
		c.check(nodes[2], "ann", 1)
		c.wantMail(m, "at the threshold", "ann 80%", "bob 80%", "bob 100%")

		c.must(nodes[0].Charge(c.t.Context(), &bucket.Check{Attributes: user("ann"), Cost: -500}, new(bucket.Decision)))
		time.Sleep(warningLag)
		c.check(nodes[0], "ann", 600)
		_, _, err := nodes[0].ApplyPolicy(c.t.Context(), []byte(oneLimit(warnedPlan+", status: 402")), "")
		c.must(err)
		leader := c.roles()[0]
		c.stop(leader)
		nodes[slices.Index(nodes, leader)] = c.start(leader.machine)
		c.awaitRest()
		c.wantMail(m, "after a refund, a new policy and a new leader", "ann 80%", "bob 80%", "bob 100%")

		c.skip(31 * bucket.Day)
		c.check(nodes[0], "ann", 900)
		c.wantMail(m, "in the next month", "ann 80%", "ann 80%", "bob 80%", "bob 100%")
		events, _ := m.read()
		last := events[len(events)-1]
		want(c, "the last", fmt.Sprint(last.Used, last.Capacity, last.WindowStart, last.WindowEnd), fmt.Sprint(900, 1000, epoch.AddDate(0, 1, 0), epoch.AddDate(0, 2, 0)))
		c.wantNoRepeats(m)
	})
}

func TestThresholdsGoByTheSubjectsOwnRule(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		p := c.found(1, oneLimit(`algorithm: fixed_window, rate: 1000/month, notify: [80%, 100%, 150%], variants: [
      {name: free, match: {user: free}, rate: 10/month}, {name: docs, match: {path: /docs}, rate: unlimited}]`))[0]
		_, err := p.SetOverride(c.t.Context(), "l", user("large"), bucket.Override{Rate: bucket.Rate{Count: 5000, Period: bucket.Month}})
		c.must(err)
		_, err = p.SetOverride(c.t.Context(), "l", user("fast"), bucket.Override{Rate: bucket.Rate{Count: 5, Period: time.Second}})
		c.must(err)
		_, _, err = p.Grant(c.t.Context(), "l", user("credit"), node.Grant{ID: "g", Units: 5000})
		c.must(err)
		for name, cost := range map[string]bucket.Units{"free": 8, "reader": 1, "late": 500, "large": 3999, "fast": 5, "credit": 1500, "uneven": 995} {
			want(c, name+" passes", c.check(p, name, cost).Allowed, true)
		}
		c.decide(p, bucket.Check{Attributes: append(user("reader"), bucket.Attribute{Name: "path", Value: "/docs"}), Cost: 9000})
		c.check(p, "reader", 1)
		want(c, "a large check passes", c.check(p, "late", 600).Allowed, false)
		c.check(p, "late", 450)
		want(c, "what is left is too little", c.check(p, "uneven", 7).Allowed, false)
		c.wantMail(m, "", "credit 80%", "credit 100%", "credit 150%", "free 80%", "late 80%", "uneven 80%", "uneven 100%")
	})
}

func TestABudgetWarnsInMoney(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		p := c.found(1, oneLimit("algorithm: fixed_window, currency: USD, rate: 50.00/month, prices: {tokens: 3.00/1000000}, notify: [80%, 100%]"))[0]
		for range 17 { // The last finds 2.00 left.
			c.decide(p, bucket.Check{Attributes: user("ann"), Cost: 1, Units: []bucket.Amount{{Unit: "tokens", Units: 1_000_000}}})
		}
		c.wantMail(m, "", "ann 80%", "ann 100%")
		events, _ := m.read()
		last := events[len(events)-1]
		want(c, "the amounts", fmt.Sprint(last.Currency, " ", last.Used, last.Capacity), "USD 48000000000 50000000000")
	})
}

func TestWhatIsNotUseFiresNoWarning(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		c.found(3, oneLimit("algorithm: fixed_window, rate: 1000/month, allowance: 900, notify: [80%, 100%]")+
			"  - {name: tokens, per: holder, unit: tokens, algorithm: fixed_window, rate: 1000/month, notify: 80%}\n")
		nodes := c.roles()
		name := c.ownedBy(nodes[1], 1)[0]
		c.check(nodes[0], name, 7)
		var d bucket.Decision
		hold := &bucket.Check{Attributes: []bucket.Attribute{{Name: "holder", Value: "h"}}, Cost: 1, Units: []bucket.Amount{{Unit: "tokens", Units: 900}}}
		c.must(nodes[0].Reserve(c.t.Context(), hold, time.Second, &d))
		want(c, "the reservation passes", d.Allowed, true)
		time.Sleep(warningLag)

		c.crash(nodes[1], false)
		time.Sleep(recovery)
		want(c, "passed after the loss", c.passes(name, 200, nodes[0]) <= 100, true)
		c.check(nodes[0], "real", 1)
		c.must(nodes[0].Charge(c.t.Context(), &bucket.Check{Attributes: user("real"), Cost: 799}, &d))
		c.wantMail(m, "after a loss and an expired hold", "real 80%")
	})
}

func TestWarningsOutlastADayWithoutTheirReceiver(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		m.down = true
		names := users("u", 300)
		want(c, "passed", c.batch(c.found(3, oneLimit(warnedPlan))[0], names, 1000), len(names))
		time.Sleep(warningLag)
		for hour := 0; hour < 24; hour += 6 {
			leader := c.roles()[0]
			c.crash(leader, hour%12 == 0)
			time.Sleep(recovery)
			c.start(leader.machine)
			c.awaitRest()
			c.skip(6 * time.Hour)
		}
		for _, p := range c.running() {
			want(c, p.name+" says why", p.complains("600 waiting; the last failure was from"), true)
			c.crash(p, false)
		}
		for _, machine := range c.all() {
			c.start(machine)
		}
		c.awaitRest()

		m.set(func() { m.down = false })
		c.skip(5 * time.Minute)
		time.Sleep(warningLag)
		events, _ := m.read()
		w := c.running()[0].Warnings()
		want(c, "delivered, fired, waiting and given up", fmt.Sprint(len(events), w.Fired, w.Waiting, w.Expired), "600 600 0 0")
		want(c, "it still complains", c.running()[0].complains("warnings"), false)
	})
}

func TestACourierThatIsLostAfterADeliveryIsRepeatedUnderTheSameID(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		m.onTake = func(from string) { c.isolate(from) }
		c.check(c.found(3, oneLimit(warnedPlan))[0], "ann", 800)
		time.Sleep(recovery)
		c.wantMail(m, "", "ann 80%")
		_, repeats := m.read()
		want(c, "repeats", repeats, 1)
	})
}

func TestANewLeaderFiresWhatTheLastOneMissed(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		c.found(3, oneLimit("algorithm: fixed_window, rate: 1000/month, allowance: 0, notify: 80%"))
		nodes := c.roles()
		want(c, "passed", c.check(nodes[1], "ann", 800).Allowed, true)
		want(c, "fired before the crash", nodes[0].Warnings().Fired, 0)
		c.crash(nodes[0], false)
		time.Sleep(recovery)
		c.wantMail(m, "", "ann 80%")
	})
}

func TestARestoreRepeatsNoWarning(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.mailbox()
		p := c.found(1, oneLimit(warnedPlan))[0]
		c.check(p, "ann", 700)
		m.set(func() { m.down = true })
		c.check(p, "bob", 800)
		time.Sleep(warningLag)
		file, _ := c.save(p, false)
		m.set(func() { m.down = false })
		c.check(p, "ann", 100)
		time.Sleep(warningLag)
		c.wantMail(m, "before", "ann 80%", "bob 80%")

		c.must(c.restore(p, bytes.NewReader(file), true))
		c.check(p, "ann", 300)
		c.wantMail(m, "after a restore", "ann 80%", "ann 100%", "bob 80%")
		c.wantNoRepeats(m)

		// A new cluster knows only the file, where bob's warning still waits.
		p = c.replace(1, oneLimit(warnedPlan))[0]
		c.must(c.restore(p, bytes.NewReader(file), true))
		c.check(p, "ann", 100)
		c.wantMail(m, "in a new cluster", "ann 80%", "ann 100%", "bob 80%")
		_, repeats := m.read()
		want(c, "repeats", repeats, 2)
	})
}

func TestANewThresholdWarnsOfTheCurrentWindowOnly(t *testing.T) {
	scenario(t, func(c *cluster) {
		const daily = "algorithm: fixed_window, rate: 10/day, usage: {keep: 30d}"
		m := c.mailbox()
		p := c.found(1, oneLimit(daily))[0]
		c.check(p, "yesterday", 9)
		c.skip(bucket.Day)
		c.check(p, "today", 9)
		time.Sleep(warningLag)
		_, _, err := p.ApplyPolicy(c.t.Context(), []byte(oneLimit(daily+", notify: [80%]")), "")
		c.must(err)
		c.wantMail(m, "", "today 80%")
	})
}

func TestASharedLimitWarnsOnceWhereverItsHomeMoves(t *testing.T) {
	scenario(t, func(c *cluster) {
		homed := func(home string) string { return "regions: [milano, roma]\n" + oneLimit(warnedPlan+", home: "+home) }
		m := c.mailbox()
		c.foundRegions(map[string]int{"milano": 1, "roma": 1}, 10*ms, homed("milano"))
		milano, roma := c.running()[0], c.running()[1]
		c.check(milano, "ann", 400)
		c.check(roma, "ann", 400)
		c.check(roma, "bob", 700)
		c.wantMail(m, "at the first home", "ann 80%")
		c.wantNoRepeats(m)

		_, _, err := milano.ApplyPolicy(c.t.Context(), []byte(homed("roma")), "")
		c.must(err)
		time.Sleep(recovery)
		c.awaitRest()
		c.check(milano, "ann", 195)
		want(c, "a denial away from home", c.check(milano, "ann", 7).Allowed, false)
		c.check(roma, "bob", 100)
		c.wantMail(m, "at the second", "ann 80%", "ann 100%", "bob 80%")
	})
}
