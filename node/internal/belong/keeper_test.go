package belong

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

// keeperWith returns the keeper of a node with no log, whose directory has a note.
func keeperWith(t *testing.T, note string) (*Keeper, error) {
	path, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	dir, err := consensus.OpenDir(path, "roma", nil, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dir.Close() })
	group, err := consensus.Start(dir, consensus.Config{
		Dial:   func(context.Context, state.MemberID) (net.Conn, error) { return nil, errors.New("no network") },
		Now:    func() (bucket.Instant, time.Duration) { return 0, 0 },
		Logger: quiet,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { group.Close() })
	if err := os.WriteFile(filepath.Join(path, noteName), []byte(note), 0o600); err != nil {
		t.Fatal(err)
	}
	return New(Config{Self: dir.Process().ID, Region: "roma", Disk: dir, Group: group, Logger: quiet})
}

func TestOnlyTheChosenClusterMayConnect(t *testing.T) {
	for note, want := range map[string]string{`{}`: "", `{"cluster":"x"}`: "x"} {
		k, err := keeperWith(t, note)
		if err != nil {
			t.Fatal(err)
		}
		for _, cluster := range []string{"x", "y"} {
			if got := k.Admits("a", cluster, true); got != (cluster == want) {
				t.Errorf("with %s, cluster %s is admitted: %v", note, cluster, got)
			}
		}
		if !k.Admits("a", "", true) {
			t.Errorf("with %s, a founder is not admitted", note)
		}
		// This is all that a leader of the first release looks at.
		if said := k.Describe(ring.Member{}); !said.Joined || said.Cluster != want {
			t.Errorf("with %s, it says %+v", note, said)
		}
	}
}

func TestADamagedNoteIsRefused(t *testing.T) {
	_, err := keeperWith(t, `{"clus`)
	if err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Error(err)
	}
}
