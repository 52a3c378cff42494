package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

const limits = `limits:
  - {name: plan, per: user, rate: 2/day, on_partition: deny, variants: [{name: pro, match: {tier: pro}, rate: 3/day, burst: 1}]}
  - {name: address, per: ip, rate: 1/day, algorithm: fixed_window}`

// desk is a journal whose clock and disk a test sets, on a rig.
type desk struct {
	*Journal
	t     *testing.T
	node  *rig.Node
	now   time.Time
	free  uint64
	fault error
}

var start = time.Date(2027, 1, 4, 14, 5, 0, 0, time.UTC)

func run(t *testing.T, test func(*testing.T, *desk)) {
	dir := filepath.Join(t.TempDir(), "denials")
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		d := &desk{t: t, node: n, now: start, free: 1 << 40}
		d.Journal = New(Config{
			Dir: dir, View: n.Replica.View, ClockTime: func() time.Time { return d.now }, Logger: slog.New(slog.DiscardHandler),
			Free: func() (uint64, error) { return d.free, nil }, BeforeWrite: func() error { return d.fault },
		})
		test(t, d)
	})
}

func user(name string) bucket.Subject { return policy.SubjectOf(rig.User(name)) }

// check has the rig decide checks with some attributes, as names and values.
func (d *desk) check(times int, pairs ...string) {
	c := &bucket.Check{Cost: 1}
	for pair := range slices.Chunk(pairs, 2) {
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: pair[0], Value: pair[1]})
	}
	for range times {
		var decision bucket.Decision
		rig.Must(d.t, d.node.Router.Decide(d.t.Context(), checking, c, &decision))
		d.Note(c, &decision)
	}
}

// denial returns a denial by a limit, whose subject a test fills in.
func (d *desk) denial(limit string) *bucket.Decision {
	rule := d.node.Replica.Policy().Named(limit).Rules[0]
	return &bucket.Decision{Reason: bucket.Exhausted, Limits: []bucket.Outcome{{Rule: rule, Capacity: rule.Capacity}}}
}

var (
	plain    = new(bucket.Check)
	checking = route.Ask{Kind: op.Check}
)

func (d *desk) deny(limit, name string, times int) {
	denial := d.denial(limit)
	denial.Limits[0].Subject = user(name)
	for range times {
		d.Note(plain, denial)
	}
}

func (d *desk) flood(limit string, subjects int) {
	denial := d.denial(limit)
	for range subjects {
		denial.Limits[0].Subject.Hi = rand.Uint64()
		d.Note(plain, denial)
	}
}

func (d *desk) pass(by time.Duration) {
	d.now = d.now.Add(by)
	d.turn()
	d.save()
}

// crash starts another journal on the same directory.
func (d *desk) crash() { d.Journal = New(d.cfg) }

func (d *desk) query(name string) Query {
	return Query{Until: MinuteOf(d.now) + 1, Subjects: []Fingerprint{FingerprintOf(user(name))}}
}

func (d *desk) find(name string) Excerpt {
	found, err := d.Search(d.t.Context(), d.query(name))
	rig.Must(d.t, err)
	return found
}

func (d *desk) count(name string) (sum int64) {
	for _, f := range d.find(name).Findings {
		sum += f.Count
	}
	return sum
}

func (d *desk) gaps() (kinds string) {
	for _, g := range d.find("nobody").Gaps {
		kinds += string(g.Kind) + g.Limit + " "
	}
	return kinds
}

func TestADenialIsKeptWithItsTerms(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		d.check(2+7, "user", "ada")
		d.pass(time.Minute)
		d.check(1, "user", "ada")
		d.check(6, "user", "ada", "tier", "pro")
		d.pass(time.Minute)
		d.node.SetPolicy(limits + "\n  - {name: other, per: key, rate: 1/s}")
		key := bucket.Key{Limit: d.node.Replica.Policy().Named("plan").ID, Subject: user("ada")}
		override := func(o *bucket.Override) {
			d.node.Do(state.Command{Override: &state.SetOverride{Limit: key.Limit, Subject: [2]uint64{key.Subject.Hi, key.Subject.Lo}, Override: o}})
		}
		override(&bucket.Override{Rate: bucket.Rate{Count: 1, Period: bucket.Week}})
		d.check(5, "user", "ada")
		override(&bucket.Override{Block: true})
		d.check(4, "user", "ada")
		d.check(1, "user", "bob", "ip", "203.0.113.7")
		d.check(3, "user", "bob", "ip", "203.0.113.7")
		d.node.CutOff()
		d.check(2, "user", "bob")

		first := MinuteOf(start)
		finding := func(name string, c Cause, count int64, from, to Minute) Finding {
			return Finding{FingerprintOf(user(name)), c, Tally{count, first + from, first + to}}
		}
		want := []Finding{
			finding("ada", Cause{Limit: "plan", Revision: 1, Reason: "exhausted", Rate: "2/day"}, 8, 0, 1),
			finding("ada", Cause{Limit: "plan", Variant: "pro", Revision: 1, Reason: "exhausted", Rate: "3/day, burst 1"}, 6, 1, 1),
			finding("ada", Cause{Limit: "plan", Revision: 2, Reason: "exhausted", Rate: "1/week", Overridden: true}, 5, 2, 2),
			finding("ada", Cause{Limit: "plan", Revision: 2, Reason: "too_large", Subreason: "blocked", Rate: "1/week", Overridden: true}, 4, 2, 2),
			finding("bob", Cause{Limit: "address", Revision: 2, Reason: "exhausted", Rate: "1/day", Indirect: true}, 3, 2, 2),
			finding("bob", Cause{Limit: "plan", Revision: 2, Reason: "partitioned", Rate: "2/day", Degraded: true}, 2, 2, 2),
		}
		for _, from := range []string{"memory", "the disk"} {
			if got := append(d.find("ada").Findings, d.find("bob").Findings...); !slices.Equal(got, want) {
				t.Errorf("from %s:\ngot  %+v\nwant %+v", from, got, want)
			}
			d.Close()
			d.crash()
		}

		q := d.query("bob")
		q.Scope = rights.Scope{"pl*"}
		found, err := d.Search(t.Context(), q)
		rig.Must(t, err)
		rig.Equal(t, "only what a confined reader may know of", slices.Equal(found.Findings, want[5:]), true)
	})
}

func TestACrashLosesOnlyWhatWasNotSaved(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		for range 3 {
			d.deny("plan", "ada", 10)
			d.pass(saveEvery)
		}
		rig.Equal(t, "saved three times, and still in memory", d.count("ada"), 30)
		d.deny("plan", "ada", 1)
		d.crash()
		d.deny("plan", "ada", 100)
		d.pass(saveEvery)
		d.crash()
		rig.Equal(t, "after two crashes in one minute", d.count("ada"), 130)

		d.pass(Keep - time.Minute)
		rig.Equal(t, "on the seventh day", d.count("ada"), 130)
		d.pass(2 * time.Minute)
		rig.Equal(t, "after it", d.count("ada"), 0)
		d.pass(time.Hour)
		files, _ := os.ReadDir(d.cfg.Dir)
		rig.Equal(t, "files", len(files), 0)
	})
}

func TestOneSubjectsFloodIsCountedExactly(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() { d.deny("plan", "ada", 50_000) })
		}
		d.turn()
		callers.Wait()
		d.pass(time.Second)
		rig.Equal(t, "count", d.count("ada"), 200_000)
		rig.Equal(t, "it is one entry", d.store.bytes.Load() < 100, true)

		denial := d.denial("plan")
		rig.Equal(t, "allocations", testing.AllocsPerRun(10_000, func() {
			denial.Limits[0].Subject.Hi++
			d.Note(plain, denial)
		}), 0)
	})
}

func TestInventedSubjectsPushNobodyOut(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out floods of a million subjects")
	}
	for name, onDisk := range map[string]int64{"roomy": 0, "crowded": roomyBytes} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, d *desk) {
				d.deny("plan", "long before", 1)
				d.pass(time.Minute)
				d.store.bytes.Add(onDisk)
				before, room := d.store.bytes.Load(), d.store.roomForMinute()
				d.deny("plan", "just before", 1)
				const seconds, subjects = 25, 40_000
				for range seconds {
					d.flood("plan", subjects)
					d.deny("address", "elsewhere", 1)
					d.deny("plan", "heavy", subjects/10)
					d.turn()
				}
				d.deny("plan", "just after", 2*subjects)
				rig.Equal(t, "entries in memory are bounded", len(d.current.entries) <= 2*maxEntries, true)
				d.Close()
				rig.Equal(t, "the minute fits", d.store.bytes.Load()-before <= int64(room), true)
				d.crash()

				for name, want := range map[string]int64{"long before": 1, "just before": 1, "elsewhere": seconds, "just after": 2 * subjects} {
					rig.Equal(t, name, d.count(name), want)
				}
				if got := d.count("heavy"); got < seconds*subjects/10/2 || got > seconds*subjects/10 {
					t.Errorf("a tenth of the flood was counted as %d", got)
				}
				rig.Equal(t, "gaps", d.gaps(), "floodplan ")
				if got := d.find("nobody").Gaps[0].Count; got < seconds*subjects*8/10 || got > seconds*subjects*12/10 {
					t.Errorf("%d denials are said to be unnamed, of about %d", got, seconds*subjects)
				}
			})
		})
	}
}

func TestAFloodOfAnyLengthFitsTheStatedSize(t *testing.T) {
	const minutes = int64((Keep+time.Hour)/time.Minute) + maxUnsaved
	if most := roomyBytes + maxUnsaved*largeMinuteBytes + minutes*smallMinuteBytes; most > MaxBytes-largeMinuteBytes {
		t.Errorf("a flood can take %d bytes, and so delete history", most)
	}
}

func TestAFailingDiskIsWaitedForAndThenOwnedUpTo(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		d.fault = errors.New("broken")
		for range maxUnsaved + 2 {
			d.deny("plan", "ada", 1)
			d.pass(time.Minute)
		}
		rig.Equal(t, "failing", d.Failing(), true)
		rig.Equal(t, "in memory", d.count("ada"), maxUnsaved)
		rig.Equal(t, "gaps", d.gaps(), "unwritten ")
		d.fault = nil
		d.pass(saveEvery)
		rig.Equal(t, "failing", d.Failing(), false)
		d.crash()
		rig.Equal(t, "on the disk", d.count("ada"), maxUnsaved)
	})
}

func TestTheLogGetsTheLastOfTheDisk(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		d.deny("plan", "ada", 1)
		d.pass(time.Hour)
		size := d.store.bytes.Load()
		d.free = writeAbove - 1
		d.deny("plan", "bob", 1)
		d.pass(saveEvery)
		rig.Equal(t, "size on a disk that is filling", d.store.bytes.Load(), size)
		rig.Equal(t, "failing", d.Failing(), true)
		d.free = yieldBelow - 1
		d.pass(saveEvery)
		files, _ := os.ReadDir(d.cfg.Dir)
		rig.Equal(t, "files on a full disk", len(files), 0)
		rig.Equal(t, "gaps", d.gaps(), "unwritten ")
		rig.Equal(t, "in memory", d.count("bob"), 1)
	})
}

func TestDamageCostsOnlyItsMinute(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		for _, times := range []int{1, 10, 50} {
			d.deny("plan", "ada", times)
			d.pass(time.Minute)
		}
		d.crash()
		path := d.store.path(MinuteOf(start))
		whole, err := os.ReadFile(path)
		rig.Must(t, err)
		for i := range whole {
			flipped := slices.Clone(whole)
			flipped[i] ^= 0x40
			rig.Must(t, os.WriteFile(path, flipped, 0o600))
			rig.Equal(t, fmt.Sprint("count with byte ", i, " wrong"), d.count("ada"), []int64{60, 51, 11}[3*i/len(whole)])
			rig.Equal(t, "gaps", d.gaps(), "damaged ")
		}
		rig.Must(t, os.WriteFile(path, whole[:len(whole)-3], 0o600))
		d.deny("plan", "ada", 100)
		d.pass(time.Minute)
		rig.Equal(t, "written after a torn end", d.count("ada"), 111)

		rig.Must(t, os.RemoveAll(d.cfg.Dir))
		rig.Must(t, os.WriteFile(d.cfg.Dir, nil, 0o600))
		d.deny("plan", "ada", 2)
		d.pass(time.Minute)
		rig.Equal(t, "with a file in the directory's place", d.count("ada"), 2)
		rig.Equal(t, "gaps", d.gaps(), "damaged ")
	})
}

func TestAStalledDiskHoldsUpNoMinute(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		cfg, stalled := d.cfg, make(chan struct{})
		defer close(stalled)
		cfg.ClockTime = time.Now
		cfg.BeforeWrite = func() error { <-stalled; return errors.New("stalled") }
		d.Journal = New(cfg)
		d.node.Go(d.Run)
		first := MinuteOf(time.Now())
		for range 2 {
			time.Sleep(time.Second)
			synctest.Wait()
			d.deny("plan", "ada", 1)
			time.Sleep(time.Minute)
		}
		rig.Equal(t, "tally", d.find("ada").Findings[0].Tally, Tally{2, first, first + 1})
	})
}

func TestAnAnswerNamesWhoCouldNotBeAsked(t *testing.T) {
	run(t, func(t *testing.T, d *desk) {
		peers := rig.Peers{"b": rpc.Server{}}
		s := &Service{Journal: d.Journal, Replica: d.node.Replica, Peers: peers.Client(), Reaches: func(id state.MemberID) bool { return id != "c" }}
		s.Register(peers["b"])
		for _, name := range []string{"b", "c", "d"} {
			d.node.AddMember(name)
		}
		d.deny("plan", "ada", 1)
		answers, err := s.Gather(t.Context(), d.query("ada"))
		rig.Must(t, err)
		got := ""
		for _, a := range answers {
			got += fmt.Sprintf("%s/%s %d %s;", a.Region, a.Node, len(a.Findings), a.Failure)
		}
		rig.Equal(t, "answers", got, "roma/b 1 ;roma/c 0 "+outOfReach+";roma/d 0 "+tooSlow+";roma/self 1 ;")
	})
}
