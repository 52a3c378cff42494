package usage

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func TestAWindowThatWasCutShortStaysSo(t *testing.T) {
	r := newRegion(t, "2027-02-04T12:00:00Z", monthly)
	r.use(1, 1)
	r.wait(6 * bucket.Day)
	r.apply("name: l, per: user, starts_on: 15, " + monthly)
	r.use(1, 2)
	r.want(ByWindow, "02-01T00Z 02-10T00Z 1 final", "02-10T00Z 02-15T00Z 2")
	r.apply("name: l, per: user, " + monthly)
	r.use(1, 4)
	r.want(ByWindow, "02-01T00Z 02-10T00Z 1 final", "02-10T00Z 03-01T00Z 6")
}

func TestAHoldThatIsReportedLateLeavesItsFinalDayAlone(t *testing.T) {
	r := newRegion(t, "2027-01-04T23:00:00Z", monthly)
	r.use(1, 1)
	outage := r.At
	r.wait(3 * time.Hour)
	for id := range bucket.HoldID(3) {
		r.report(Entry{Kind: Held, At: outage, Hold: id, Deadline: outage.Add(time.Minute), Counts: Counts{Used: 100}})
	}
	r.want(ByDay, "01-04T00Z 01-05T00Z 1 final", "01-05T00Z 01-06T00Z 0 unconfirmed 300")

	r.wait(time.Second)
	r.report(Entry{Kind: Amended, At: outage, Hold: 0, Counts: Counts{Used: 7}})
	r.report(Entry{Kind: Amended, At: outage, Hold: 1, Deadline: outage.Add(2 * time.Minute)})
	r.report(Entry{Kind: Amended, At: outage.Add(time.Minute), Hold: 1, Counts: Counts{Used: 20}})
	r.report(Entry{Kind: Amended, At: outage.Add(time.Minute), Hold: 2, Counts: Counts{Used: 50}}) // It had run out.
	for range 2 {
		r.want(ByDay, "01-04T00Z 01-05T00Z 1 final", "01-05T00Z 01-06T00Z 27 unconfirmed 100")
		r.wait(lateSettlement)
	}
}

func TestARowThatTwoLimitsOfOneNameShareIsKeptWhole(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
	r.use(1, 1)
	r.apply("name: l, per: user, rate: 5/s, usage: {keep: 400d}")
	r.use(1, 2)
	r.wait(100 * bucket.Day)
	r.want(ByDay, "01-04T00Z 01-05T00Z 3 final")
}

func TestAChargeThatIsSentAgainCountsOnceInACrowdOfReceipts(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", "rate: unlimited, usage: {keep: 1d}")
	for id := range bucket.ChargeID(70_000) {
		r.At = r.At.Add(time.Millisecond)
		for range 2 {
			r.tabs.Note(r.tab(1), r.rule(), Entry{Kind: Charged, At: r.At, Charge: id, Counts: Counts{Used: 1}})
		}
	}
	r.commit()
	r.want(ByDay, "01-04T00Z 01-05T00Z 70000")
	if len(r.receipts) > maxOpen {
		t.Errorf("the book has %d receipts", len(r.receipts))
	}
}

// A snapshot leaves out a book that is empty.
func TestABookWithOnlyADoubtIsNotEmpty(t *testing.T) {
	r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
	r.report(Entry{Kind: Doubted, At: r.At, Sent: r.Position, Counts: Counts{Used: 1}})
	r.wait(time.Second)
	if r.Empty() {
		t.Error("a replica that starts from a snapshot would bill the check")
	}
}
