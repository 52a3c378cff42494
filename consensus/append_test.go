package consensus

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
)

// gatedDisk counts the writes, and holds them up while it is locked.
type gatedDisk struct {
	sync.Mutex
	writes atomic.Int64
}

func (d *gatedDisk) BeforeWrite() error {
	d.writes.Add(1)
	d.Lock()
	defer d.Unlock()
	return nil
}

func TestProposalsKeepTheirOrderAndShareSyncs(t *testing.T) {
	t.Parallel()
	disk := new(gatedDisk)
	g, stop := leadOn(t, t.TempDir(), disk)
	defer stop()

	const proposals = 300
	var indexes [proposals]state.Index
	var answered sync.WaitGroup
	answered.Add(proposals)
	disk.Lock()
	before := disk.writes.Load()
	for i := range proposals {
		g.Submit(state.Proposal(state.NewCommit(state.Process{ID: "nobody"}, 1)), func(result state.Result, err error) {
			defer answered.Done()
			indexes[i] = result.Index
			if err != nil {
				t.Error(err)
			}
		})
	}
	disk.Unlock()
	answered.Wait()

	for i := 1; i < proposals; i++ {
		if indexes[i] <= indexes[i-1] {
			t.Fatalf("proposal %d is entry %d, and the one before it entry %d", i, indexes[i], indexes[i-1])
		}
	}
	if writes := disk.writes.Load() - before; writes > proposals/3 {
		t.Errorf("%d proposals that waited together took %d writes", proposals, writes)
	}
}
