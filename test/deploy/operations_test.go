package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
)

const version = "v0.0.0-test"

var machines = []string{"a", "b", "c", "d"}

// outcomes has how each section of the page must leave the region. Deploy makes one check,
// and the test one more after every section.
var outcomes = map[string]struct {
	used int
	// added is how many of the members are new, and restarted how many have a new process.
	added, restarted int
}{
	"Deploy":  {used: 1, added: 3, restarted: 3},
	"Resize":  {used: 2},
	"Back up": {used: 3},
	"Upgrade": {used: 4, restarted: 3},
	"Recover": {used: 5 + 1, added: 2, restarted: 3}, // and an allowance
	"Restore": {used: 3, added: 3, restarted: 3},     // as at the backup
}

func TestTheOperationsPage(t *testing.T) {
	t.Parallel()
	s := newSite(t, machines)
	var ran []string
	var before []member
	for _, section := range strings.Split(read(t, "docs/operations.md"), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		if !s.follow(section) {
			continue
		}
		ran = append(ran, title)
		members, want := s.members(), outcomes[title]
		got := want
		got.used, got.added, got.restarted = s.used(), 0, 0
		for _, m := range members {
			if !slices.ContainsFunc(before, func(old member) bool { return old.ID == m.ID }) {
				got.added++
			}
			if !slices.ContainsFunc(before, func(old member) bool { return old.node == m.node }) {
				got.restarted++
			}
		}
		if before = members; got != want {
			t.Fatalf("after %q: got %+v, want %+v", title, got, want)
		}
		s.run("b", "varco check tenant=acme")
	}
	if len(ran) != len(outcomes) {
		t.Errorf("only these sections have commands: %q", ran)
	}
	wantText(t, s.run("c", "varco version --output json"), `"version": "`+version+`"`, fmt.Sprint(`"format": `, state.Format), `"protocol": `)
}

var (
	fenced = regexp.MustCompile("(?s)```sh\n(.*?)\n(.*?)```")
	names  = regexp.MustCompile(`\b[a-z]\b`)
)

// follow runs a section's commands, and reports whether any were for machines.
func (s *site) follow(section string) (onMachines bool) {
	for _, block := range fenced.FindAllStringSubmatch(section, -1) {
		where, commands := block[1], strings.ReplaceAll(block[2], "linux_amd64", runtime.GOOS+"_"+runtime.GOARCH)
		on := names.FindAllString(where, -1)
		switch {
		case where == "# with kubectl":
			continue
		case where == "# in a clone":
			s.release(commands)
			continue
		case where == "# on every machine":
			on = machines
		case !strings.HasPrefix(where, "# on ") || on == nil:
			s.t.Fatalf("%q does not say where to run its commands", where)
		}
		for _, machine := range on {
			s.run(machine, commands)
		}
		onMachines = true
	}
	return onMachines
}

// release builds for this platform alone, and gives every machine the result. With paths
// trimmed, the build would share nothing with the other tests'.
func (s *site) release(commands string) {
	flags := os.Getenv("GOFLAGS") + " -trimpath=false -buildvcs=false"
	env := []string{"VERSION=" + version, "DIST=" + s.path("dist"), "GOFLAGS=" + flags}
	must(s.t, command(clone(s.t), env, "bash", "-ec", strings.TrimSpace(commands)+" "+runtime.GOOS+"/"+runtime.GOARCH))
	for _, machine := range machines {
		noError(s.t, os.CopyFS(s.path(machine), os.DirFS(s.path("dist"))))
	}
}

type member struct {
	ID, Name, State, Version string
	Losses                   int
	node                     *node
}

// members returns a, b and c, which must be the whole region, and never have been lost.
func (s *site) members() []member {
	var status struct{ Members []member }
	// The page waits on the node that it restarted, and a may take a moment longer to find its new port.
	noError(s.t, json.Unmarshal([]byte(s.run("a", "varco wait --output json")), &status))
	if len(status.Members) != 3 {
		s.t.Fatalf("the members are %+v", status.Members)
	}
	for i, m := range status.Members {
		if m.Name != machines[i] || m.State != "serving" || m.Losses != 0 || m.Version != version {
			s.t.Fatalf("member %d is %+v", i, m)
		}
		status.Members[i].node = s.nodes[m.Name]
	}
	return status.Members
}

func (s *site) used() int {
	var bucket struct{ Used int }
	noError(s.t, json.Unmarshal([]byte(s.run("c", "varco bucket get quota tenant=acme --output json")), &bucket))
	return bucket.Used
}
