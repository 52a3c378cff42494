package belong

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

type nodes = []ring.Member

// in returns a member of a cluster, at an address of its own.
func in(cluster, name string, changes ...func(*ring.Member)) ring.Member {
	node := ring.Member{ID: cluster + name, Name: name, Cluster: cluster, Joined: true, Bears: 2, GossipAddr: cluster + name + ":7430"}
	for _, change := range changes {
		change(&node)
	}
	return node
}

func TestWhichClusterANewNodeMeans(t *testing.T) {
	x, y := in("x", "a"), in("y", "a")
	both := nodes{x, y}
	fresh := in("x", "b", func(m *ring.Member) { m.Fresh = true })
	yielded := in("y", "a", func(m *ring.Member) { m.Yields = "x" })
	recovered := in("y", "a", func(m *ring.Member) { m.Replaces = "x" })
	for name, c := range map[string]struct {
		sight sight
		want  string
	}{
		"the one that it names":               {sight{seen: both, listed: nodes{y}, tried: true}, "y"},
		"at once, if no other is in sight":    {sight{seen: nodes{x}, listed: nodes{x}}, "x"},
		"not before every address was tried":  {sight{seen: both, listed: nodes{y}}, ""},
		"both, if it names both":              {sight{seen: both, listed: both, tried: true}, "x y"},
		"not one that has merely found it":    {sight{seen: nodes{x}, tried: true}, ""},
		"any, if its list is vague":           {sight{seen: nodes{x}, vague: true, tried: true}, "x"},
		"still the one that it names":         {sight{seen: both, listed: nodes{y}, vague: true, tried: true}, "y"},
		"the one that its log names":          {sight{seen: both, listed: nodes{y}, fellows: nodes{x}, tried: true}, "x"},
		"none, while its founders have no ID": {sight{seen: nodes{x}, fellows: nodes{in("", "b")}, vague: true, tried: true}, ""},
		"not by another new node's word":      {sight{seen: nodes{fresh}, listed: nodes{fresh}, tried: true}, ""},
		"not one that has yielded":            {sight{seen: nodes{x, yielded}, listed: nodes{x, yielded}, tried: true}, "x"},
		"a recovery, not what it left":        {sight{seen: nodes{x, recovered}, listed: nodes{x, recovered}, tried: true}, "y"},
	} {
		if got := strings.Join(c.sight.options(), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhomALeaderMayAdmit(t *testing.T) {
	ours, both := nodes{in("x", "a")}, nodes{in("x", "a"), in("y", "a")}
	for name, c := range map[string]struct {
		node ring.Member
		seen nodes
		want bool
	}{
		"a node that chose it":              {ring.Member{Fresh: true, Joined: true, Cluster: "x"}, both, true},
		"one that chose another":            {ring.Member{Fresh: true, Joined: true, Cluster: "y"}, ours, false},
		"one that has yet to choose":        {ring.Member{Fresh: true}, ours, false},
		"one of the first release":          {ring.Member{}, ours, true},
		"the same, beside another cluster":  {ring.Member{}, both, false},
		"one with a log of unknown descent": {ring.Member{Joined: true}, ours, false},
	} {
		if got := Admissible(c.node, "x", c.seen); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhatCountsAsASecondFounding(t *testing.T) {
	at := func(seconds int64) bucket.Instant { return bucket.At(time.Unix(seconds, 0)) }
	founder := func(seconds int64, founders int) ring.Member {
		return in("y", "a", func(m *ring.Member) { m.FoundedMillis, m.Founders = 1000*seconds, founders })
	}
	elsewhere := seat{Name: "a", ID: "xa", GossipAddr: "xa:7430", Renewed: at(100)}
	there := seat{Name: "a", ID: "xa", GossipAddr: "ya:7430"}
	for name, c := range map[string]struct {
		seats seats
		seen  nodes
		want  string
	}{
		"a member's name and address":         {seats{there}, nodes{founder(50, 1)}, "y"},
		"its name, after it fell silent":      {seats{elsewhere}, nodes{founder(150, 1)}, "y"},
		"its name, while it still ran":        {seats{elsewhere}, nodes{founder(50, 1)}, ""},
		"its name, and it runs even now":      {seats{{Name: "a", ID: "xa", Renewed: at(200)}}, nodes{founder(200, 1)}, ""},
		"its name, and nothing else is known": {seats{{Name: "a", ID: "xa"}}, nodes{founder(150, 1)}, ""},
		"only its address":                    {seats{{Name: "b", ID: "xb", GossipAddr: "ya:7430"}}, nodes{founder(150, 1)}, ""},
		"a member that only joined another":   {seats{there}, nodes{in("y", "a")}, ""},
		"one of two founders":                 {seats{there}, nodes{founder(150, 2), in("y", "b")}, ""},
		"both founders":                       {seats{there, {Name: "b", ID: "xb", GossipAddr: "yb:7430"}}, nodes{founder(150, 2), in("y", "b")}, "y"},
		"the member itself, recovered":        {seats{{Name: "a", ID: "ya", GossipAddr: "ya:7430"}}, nodes{founder(150, 1)}, ""},
	} {
		if got := c.seats.secondFounding("x", c.seen, at(200)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhoYields(t *testing.T) {
	claims := in("x", "b", func(m *ring.Member) { m.Precedes = "y" })
	old := func(m *ring.Member) { m.Bears = 0 }
	for name, c := range map[string]struct {
		members      int
		seen         nodes
		sought, want string
	}{
		"a second founding":                  {1, nodes{claims, in("x", "c")}, "", "x"},
		"one as large as the first":          {1, nodes{claims}, "", "x"},
		"not one that is larger":             {3, nodes{claims, in("x", "c")}, "", ""},
		"not a mere stranger":                {1, nodes{in("x", "b"), in("x", "c")}, "x", ""},
		"all of its members, once one has":   {3, nodes{in("y", "b", func(m *ring.Member) { m.Yields = "x" })}, "", "x"},
		"one that the first release sought":  {1, nodes{in("x", "b", old), in("x", "c", old)}, "x", "x"},
		"not one that it did not seek":       {1, nodes{in("x", "b", old), in("x", "c", old)}, "", ""},
		"not to one old node that sought it": {1, nodes{in("x", "b", old)}, "x", ""},
	} {
		v := &state.View{Founding: state.Founding{Cluster: "y"}, Members: make([]state.Member, c.members)}
		if got := yieldsTo(v, c.seen, c.sought); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARecoveryEndsAYield(t *testing.T) {
	r := record{Cluster: "y", Logged: true, Founders: 1, Yields: "x"}
	r.learn("z")
	if got := r.encode(); got != `{"cluster":"z","logged":true,"replaces":"y"}`+"\n" {
		t.Error(got)
	}
}
