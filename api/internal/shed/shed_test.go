package shed

import (
	"runtime"
	"sync"
	"testing"
)

// fill admits calls until one is refused, and leaves them in flight.
func fill(l *Load, c Class, checks int) (tickets []Ticket) {
	for {
		ticket, err := l.Enter(c, 40*checks)
		if err != nil {
			return tickets
		}
		ticket.Decoded(checks)
		tickets = append(tickets, ticket)
	}
}

func TestAFloodOfOneClassLeavesRoomForThoseAbove(t *testing.T) {
	var l Load
	var all []Ticket
	for _, flood := range []struct {
		class         Class
		checks, least int
	}{{LargeBatch, 1000, 20}, {SmallBatch, 50, 64}, {Single, 1, 4000}, {Settlement, 1, 4000}} {
		tickets := fill(&l, flood.class, flood.checks)
		if len(tickets) < flood.least || l.Shed(flood.class) != 1 {
			t.Errorf("%v: %d admitted and %d shed, want at least %d and 1", flood.class, len(tickets), l.Shed(flood.class), flood.least)
		}
		all = append(all, tickets...)
	}
	if got := l.InFlight(); got > 3*DefaultMax+callWeight+1 {
		t.Errorf("the load reached %d", got)
	}
	for _, ticket := range all {
		ticket.Leave()
	}
	if got := l.InFlight(); got != 0 {
		t.Errorf("a load of %d is left", got)
	}
}

func TestOrdinaryUseHasRoomToSpare(t *testing.T) {
	if got := len(fill(new(Load), LargeBatch, 100)); got < 3*64 {
		t.Errorf("room for %d batches of 100", got)
	}
	if got := len(fill(new(Load), Single, 1)); got < 10_000 {
		t.Errorf("room for %d single checks, fewer than a port has connections", got)
	}
}

func TestTheLargestBatchPassesUnderAnyLimit(t *testing.T) {
	if got := len(fill(&Load{Max: 1}, LargeBatch, 1000)); got != 1 {
		t.Errorf("%d batches passed, want 1", got)
	}
}

func TestALongRequestIsShedFirstWhateverItsRoute(t *testing.T) {
	for _, c := range []struct {
		class Class
		bytes int
		want  Class
	}{
		{SmallBatch, smallBatchBytes, SmallBatch}, {SmallBatch, smallBatchBytes + 1, LargeBatch},
		{Single, singleBytes, Single}, {Single, singleBytes + 1, LargeBatch}, {Settlement, 1 << 20, LargeBatch},
	} {
		if got := c.class.Sized(c.bytes); got != c.want {
			t.Errorf("%v of %d bytes is a %v", c.class, c.bytes, got)
		}
	}
}

func TestBatchesThatNeverWaitAreShedToo(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var l Load
	var callers sync.WaitGroup
	start := make(chan struct{})
	for range 2000 {
		callers.Go(func() {
			<-start
			if ticket, err := l.Enter(LargeBatch, 40_000); err == nil {
				ticket.Decoded(1000)
				ticket.Leave()
			}
		})
	}
	runtime.Gosched()
	close(start)
	callers.Wait()
	if got := l.Shed(LargeBatch); got < 1000 {
		t.Errorf("of 2,000 batches that arrived together, %d were shed", got)
	}
}
