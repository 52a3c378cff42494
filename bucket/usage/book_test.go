package usage

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/wire"
)

// region is one partition's book, with an owner's tabs and a log between them.
type region struct {
	testing.TB
	Book
	Arrival
	tabs      Tabs
	partition bucket.Partition
	policy    *policy.Policy
}

func instant(text string) bucket.Instant {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return bucket.At(t)
}

func newRegion(t testing.TB, at, keys string) *region {
	r := &region{TB: t, Arrival: Arrival{At: instant(at), Position: Position{Epoch: 1}}}
	r.apply("name: l, per: user, " + keys)
	return r
}

func (r *region) apply(limit string) {
	p, err := policy.Parse([]byte("limits: [{" + limit + "}]"))
	if err != nil {
		r.Fatal(err)
	}
	r.policy, r.Meters = p, r.Meters.Following(p, r.At)
}

func (r *region) key(user int) bucket.Key {
	return bucket.Key{Limit: r.policy.Limits[0].ID, Subject: bucket.Subject{Hi: uint64(r.partition), Lo: uint64(user)}}
}

func (r *region) rule() *bucket.Rule { return r.policy.Limits[0].Rules[0] }

func (r *region) tab(user int) *Tab {
	t := r.tabs.Of(r.key(user))
	if !t.Named() {
		t.Name(AppendValue(nil, "user", fmt.Sprint("user-", user)))
	}
	return t
}

func (r *region) commit() Batch {
	r.tabs.MakeAllDue()
	r.Index++
	batch := r.tabs.Cut(r.At)
	r.Commit(batch, &r.Arrival)
	return batch
}

func (r *region) use(user int, n bucket.Units) Batch {
	r.tabs.Count(r.tab(user), r.rule(), r.At, Counts{Used: n})
	return r.commit()
}

// report adds an entry about user 1, as a member that is not the owner does.
func (r *region) report(e Entry) {
	var tabs Tabs
	tabs.Note(tabs.Of(r.key(1)), r.rule(), e)
	r.Index++
	r.Report(tabs.Cut(0).Entries, &r.Arrival)
}

func (r *region) wait(d time.Duration) {
	r.At = r.At.Add(d)
	r.Meters = r.Meters.Kept(r.At)
	r.Tidy(&r.Arrival)
}

func (r *region) read(q Query) Page {
	q.Limit = "l"
	reading := Read(q, r.Meters, r.At)
	reading.Add(0, &r.Book)
	return reading.Page()
}

// want compares the rows of user 1 in a copy of the book that has been through a snapshot.
func (r *region) want(by By, rows ...string) {
	r.Helper()
	stored := wire.Read(r.Append(nil))
	r.Book = ReadBook(&stored)
	var got []string
	for _, row := range r.read(Query{By: by, Size: 1}).Rows {
		text := fmt.Sprintf("%s %s %d", row.Start.Format("01-02T15Z07"), row.End.Format("01-02T15Z07"), row.Used)
		if row.Unconfirmed != 0 {
			text += fmt.Sprintf(" unconfirmed %d", row.Unconfirmed)
		}
		if row.Final {
			text += " final"
		}
		got = append(got, text)
	}
	if err := stored.End(); err != nil || !slices.Equal(got, rows) {
		r.Errorf("got the rows\n%s\nwant\n%s\n%v", strings.Join(got, "\n"), strings.Join(rows, "\n"), err)
	}
}

const monthly = "algorithm: fixed_window, rate: 1000/month, usage: {keep: 40d}"

func TestDaysAndWindowsAreInTheLimitsZone(t *testing.T) {
	r := newRegion(t, "2027-03-27T23:59:00+01:00", monthly+", timezone: Europe/Rome, starts_on: 29")
	r.use(1, 1)
	r.wait(time.Minute)
	r.use(1, 2)
	r.wait(23 * time.Hour) // The clocks go forward on that day.
	r.use(1, 4)
	r.want(ByDay, "03-27T00+01 03-28T00+01 1 final", "03-28T00+01 03-29T00+02 2", "03-29T00+02 03-30T00+02 4")
	r.wait(FinalAfter)
	r.want(ByWindow, "02-28T00+01 03-29T00+02 3 final", "03-29T00+02 04-29T00+02 4")
}

func TestWhatComesForAFinalDayCountsWhenItArrives(t *testing.T) {
	r := newRegion(t, "2027-01-31T23:59:00Z", monthly)
	late := Entry{At: r.At, Counts: Counts{Used: 1}}
	r.wait(FinalAfter)
	r.report(late)
	r.want(ByDay, "01-31T00Z 02-01T00Z 1")
	r.wait(time.Minute)
	r.report(late)
	r.use(1, -3)
	r.want(ByWindow, "01-01T00Z 02-01T00Z 1 final", "02-01T00Z 03-01T00Z -2")
}

func TestABatchThatIsSentAgainCountsOnce(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
	first, second := r.use(1, 1), r.use(1, 2)
	r.want(ByDay, "01-04T00Z 01-05T00Z 3")
	r.Commit(first, &r.Arrival)
	r.Commit(second, &r.Arrival)
	r.Epoch, r.tabs = 2, Tabs{}
	r.use(1, 4)
	r.want(ByDay, "01-04T00Z 01-05T00Z 7")
}

func TestAHoldThatANodeCouldNotKeepTravelsAsUnconfirmed(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", "rate: 100/day, usage: {keep: 9d}")
	r.tabs.Count(r.tab(1), r.rule(), r.At, Counts{Used: 1, Unconfirmed: 40})
	r.commit()
	r.want(ByDay, "01-04T00Z 01-05T00Z 1 unconfirmed 40")
}

func TestAHoldSettlesOnceOrIsUnconfirmed(t *testing.T) {
	r := newRegion(t, "2027-01-04T23:00:00Z", monthly)
	for id := range bucket.HoldID(5) {
		r.report(Entry{Kind: Held, At: r.At, Hold: id, Deadline: r.At.Add(30 * time.Minute), Counts: Counts{Used: 100}})
	}
	settle := func(id bucket.HoldID, at bucket.Instant, used bucket.Units) {
		r.report(Entry{Kind: Amended, At: at, Hold: id, Counts: Counts{Used: used}})
	}
	inTime := r.At
	r.want(ByDay)
	settle(0, r.At, 7)
	settle(0, r.At, 7)
	r.report(Entry{Kind: Amended, At: r.At, Hold: 1, Deadline: r.At.Add(45 * time.Minute)})
	r.wait(40 * time.Minute)
	settle(1, r.At, bucket.AsHeld)
	settle(2, r.At, 1)
	r.want(ByDay, "01-04T00Z 01-05T00Z 107 unconfirmed 300")
	settle(3, inTime, 20)
	r.wait(30 * time.Minute)
	r.want(ByDay, "01-04T00Z 01-05T00Z 127 unconfirmed 200 final")
	settle(4, inTime, 9)
	r.wait(lateSettlement)
	settle(2, inTime, 1)
	r.want(ByDay, "01-04T00Z 01-05T00Z 127 unconfirmed 200 final", "01-05T00Z 01-06T00Z 9")
}

func TestACheckInDoubtComesOffOnlyIfItsOwnerMayHaveLoggedIt(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
	doubt := func(sent Position) { r.report(Entry{Kind: Doubted, At: r.At, Sent: sent, Counts: Counts{Used: 1}}) }
	r.use(1, 7)

	sent := r.Position
	r.use(1, 1)
	doubt(sent)
	r.want(ByDay, "01-04T00Z 01-05T00Z 7")

	doubt(r.Position)
	r.want(ByDay, "01-04T00Z 01-05T00Z 7")
	r.use(1, 1) // Its owner logs it late.
	r.want(ByDay, "01-04T00Z 01-05T00Z 7")

	doubt(r.Position)
	r.Epoch++ // Its owner is lost.
	r.use(1, 1)
	r.want(ByDay, "01-04T00Z 01-05T00Z 8")
}

func TestAChangeOfBillingDayOrZoneLeavesFinalRowsAlone(t *testing.T) {
	r := newRegion(t, "2027-01-20T12:00:00Z", monthly)
	r.use(1, 1)
	r.wait(15 * bucket.Day)
	r.use(1, 2)
	r.wait(6 * bucket.Day)
	r.apply("name: l, per: user, starts_on: 15, timezone: America/New_York, " + monthly)
	r.use(1, 4)
	r.wait(5 * bucket.Day)
	r.use(1, 8)
	r.want(ByWindow, "01-01T00Z 02-01T00Z 1 final", "02-01T00Z 02-10T00Z 2 final", "02-10T00Z 02-15T00-05 4 final", "02-15T00-05 03-15T00-04 8")
}

func TestDenialsAwayFromTheHomeFollowANewBillingDay(t *testing.T) {
	r := newRegion(t, "2027-01-20T12:00:00Z", monthly)
	r.report(Entry{At: r.At, Counts: Counts{Denied: 1}})
	r.wait(2 * bucket.Day)
	r.apply("name: l, per: user, starts_on: 15, " + monthly)
	r.report(Entry{At: r.At, Counts: Counts{Denied: 1}})
	r.want(ByWindow, "01-01T00Z 01-22T00Z 0 final", "01-22T00Z 02-15T00Z 0")
}

func TestUsageOutlivesItsLimitUntilKeep(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
	r.use(1, 1)
	r.apply("name: l, per: user, rate: 5/s, usage: {keep: 40d}")
	r.use(1, 2)
	r.wait(20 * bucket.Day)
	r.use(1, 4)
	r.apply("name: renamed, per: user, " + monthly)
	r.wait(20 * bucket.Day)
	r.want(ByDay, "01-04T00Z 01-05T00Z 3 final", "01-24T00Z 01-25T00Z 4 final")
	r.wait(bucket.Day)
	r.want(ByDay, "01-24T00Z 01-25T00Z 4 final")
	r.want(ByWindow, "01-01T00Z 02-01T00Z 7 final")
	r.wait(28 * bucket.Day)
	if !r.Empty() {
		t.Error("the book still has usage")
	}
	r.wait(bucket.Year)
	if meters := r.read(Query{}).Meters; meters != nil {
		t.Errorf("the name still has the meters %v", meters)
	}
}

func TestPagesHaveEachSubjectOnceAndSayWhatIsMissing(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
	const extra = 10
	for user := 1; user <= subjectsPerPartition+extra; user++ {
		r.tabs.Count(r.tab(user), r.rule(), r.At, Counts{Used: 1})
	}
	r.commit()
	seen, page := map[string]bool{}, r.read(Query{Size: 1000})
	if page.Unlisted.Used != extra {
		t.Errorf("unlisted: %+v", page.Unlisted)
	}
	rows := page.Rows
	for page.Next != nil {
		page = r.read(Query{Size: 1000, After: page.Next})
		rows = append(rows, page.Rows...)
	}
	for _, row := range rows {
		seen[row.Attributes[0].Value] = true
	}
	census := map[bucket.LimitID]Census{}
	r.AddCensus(census)
	if len(rows) != subjectsPerPartition || len(seen) != len(rows) || !slices.IsSortedFunc(rows, CompareRows) || !census[r.key(1).Limit].Full {
		t.Errorf("%d rows of %d subjects, and the census %v", len(rows), len(seen), census)
	}
	if one := r.read(Query{Size: 1000, Attributes: rows[0].Attributes}).Rows; !reflect.DeepEqual(one, rows[:1]) {
		t.Errorf("asked for %v, got %v", rows[0].Attributes, one)
	}
}

func TestTheLatestWindowsAreTheRulesOwn(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:30:00Z", "algorithm: fixed_window, rate: 100/hour, usage: {keep: 1d}")
	for _, n := range []bucket.Units{1, 2, 4} {
		r.wait(time.Hour)
		r.use(1, n)
	}
	two, three, four := instant("2027-01-04T14:00:00Z"), instant("2027-01-04T15:00:00Z"), instant("2027-01-04T16:00:00Z")
	want := [2]Window{{Start: three, End: four, Used: 4, Capacity: 100}, {Start: two, End: three, Used: 2, Capacity: 100}}
	if got := r.Since(r.Index - 1); len(got) != 1 || got[0].Windows != want || r.Since(r.Index) != nil {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.want(ByWindow, "01-01T00Z 02-01T00Z 7")
}

func TestAWindowsCapacityFollowsTheSchedule(t *testing.T) {
	r := newRegion(t, "2027-01-04T11:00:00Z", `algorithm: fixed_window, rate: 100/day, usage: {keep: 1d},
  schedule: [{during: {hours: "12:00-13:00"}, scale: 2}]`)
	for _, want := range []bucket.Units{100, 200, 100} {
		r.use(1, 1)
		if got := r.Since(0)[0].Windows[0].Capacity; got != want {
			t.Errorf("at %v the capacity is %d, want %d", r.At.Time(), got, want)
		}
		r.wait(time.Hour)
	}
}

func TestPackedDaysAreAMapByDate(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	some := func() int64 { return (dice.Int64() >> dice.IntN(64) >> 4) * dice.Int64N(2) * (1 - 2*dice.Int64N(2)) }
	var packed days
	model := map[bucket.Date]Counts{}
	for today := bucket.Date(100); today < 1000; today += bucket.Date(dice.IntN(3)) {
		date, c := today-bucket.Date(dice.IntN(5)/3*dice.IntN(9)), Counts{bucket.Units(some()), bucket.Units(some()), bucket.Units(some()), some()}
		if today < 400 {
			c.Used = c.Used % 1000 * bucket.Units(600>>((today-100)/80)) // The unit shrinks.
		}
		stored := wire.Read(packed.append(nil))
		packed = readDays(&stored)
		packed.add(date, c)
		model[date] = model[date].Plus(c)
		packed.dropBefore(today - 90)
		maps.DeleteFunc(model, func(d bucket.Date, _ Counts) bool { return d < today-90 })
		got := map[bucket.Date]Counts{}
		for d := range packed.all() {
			got[d.date] = d.Counts
		}
		if !maps.Equal(got, model) {
			t.Fatalf("on day %d: got %v, want %v", today, got, model)
		}
	}
}

func TestATabWaitsForTheLogPastAnAllowanceOrTwoSeconds(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
	tab := r.tab(1)
	if tab.Answered(4, 10, r.At) || !tab.Answered(1, 10, r.At) {
		t.Error("a commit is not due from half an allowance on")
	}
	later := r.At.Add(maxUnlogged + 1)
	if tab.NeedsCommit(5, 10, r.At) || !tab.NeedsCommit(6, 10, r.At) || !tab.NeedsCommit(1, 10, later) || !tab.NeedsCommit(-1, 10, r.At) {
		t.Error("the wrong checks wait")
	}
	batch := r.commit()
	batch.Logged()
	if tab.NeedsCommit(10, 10, later) {
		t.Error("what is logged still counts")
	}
}
