// Package monitoring_test holds deploy/prometheus, deploy/grafana and docs/monitoring.md to
// a real Prometheus that scrapes real nodes.
package monitoring_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(proc.Root(t), path))
	noError(t, err)
	return string(text)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	proc.Need(t, "promtool", err)
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stdin = filepath.Join(proc.Root(t), "deploy", "prometheus"), strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

type rule struct {
	Alert, Expr string
	Annotations struct{ Summary, Action string }
}

func rules(t *testing.T) (all []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	noError(t, yaml.Unmarshal([]byte(read(t, "deploy/prometheus/alerts.yml")), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

func TestAlerts(t *testing.T) {
	cases, page := read(t, "deploy/prometheus/alerts_test.yml"), read(t, "docs/monitoring.md")
	for _, r := range rules(t) {
		switch {
		case r.Alert == "":
		case r.Annotations.Summary == "" || r.Annotations.Action == "":
			t.Errorf("%s must say what is wrong, and what to do", r.Alert)
		case !strings.Contains(cases, "alertname: "+r.Alert+"\n") || !strings.Contains(cases, "alertname: "+r.Alert+"}"):
			t.Errorf("%s needs a case in which it fires, and one in which it does not", r.Alert)
		case !strings.Contains(page, "| `"+r.Alert+"` |"):
			t.Errorf("%s is not in docs/monitoring.md", r.Alert)
		}
	}
	promtool(t, "", "check", "config", "prometheus.yml")
	promtool(t, "", "test", "rules", "alerts_test.yml")
}

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []panel
}

type panel struct {
	ID          int
	Type, Title string
	GridPos     struct{ X, Y, W, H int }
	FieldConfig json.RawMessage
	Targets     []struct{ Expr, LegendFormat string }
}

func readDashboard(t *testing.T) (d dashboard) {
	t.Helper()
	noError(t, json.Unmarshal([]byte(read(t, "deploy/grafana/dashboards/varco.json")), &d))
	return d
}

func TestPanelsTileTheDashboard(t *testing.T) {
	const columns = 24
	ids, covered, rows := map[int]bool{}, map[[2]int]string{}, 0
	for _, p := range readDashboard(t).Panels {
		if ids[p.ID] || p.GridPos.X+p.GridPos.W > columns || (p.Type == "row") != (len(p.Targets) == 0) {
			t.Errorf("%q has another's ID, is too wide, or has no query", p.Title)
		}
		ids[p.ID], rows = true, max(rows, p.GridPos.Y+p.GridPos.H)
		for i := range p.GridPos.W * p.GridPos.H {
			cell := [2]int{p.GridPos.X + i%p.GridPos.W, p.GridPos.Y + i/p.GridPos.W}
			if other := covered[cell]; other != "" {
				t.Fatalf("%q lies over %q", p.Title, other)
			}
			covered[cell] = p.Title
		}
	}
	if len(covered) != rows*columns || rows == 0 {
		t.Errorf("the panels cover %d of %d cells", len(covered), rows*columns)
	}
}

// Grafana is not run here, so this follows each name from one file to the next.
func TestTheComposeProfileFindsItsFiles(t *testing.T) {
	var compose struct {
		Services map[string]struct{ Profiles, Ports, Volumes []string }
	}
	noError(t, yaml.Unmarshal([]byte(read(t, "docker-compose.yml")), &compose))
	mounted := map[string]string{}
	for _, name := range []string{"prometheus", "grafana"} {
		s := compose.Services[name]
		if len(s.Profiles) != 1 || len(s.Ports) != 1 || !strings.HasPrefix(s.Ports[0], "127.0.0.1:") {
			t.Errorf("%s must be in a profile, and published on 127.0.0.1 alone: %+v", name, s)
		}
		for _, volume := range s.Volumes {
			parts := strings.Split(volume, ":")
			mounted[parts[1]] = parts[0]
		}
	}
	var scraping struct {
		Jobs []struct {
			Static []struct{ Targets []string } `yaml:"static_configs"`
		} `yaml:"scrape_configs"`
	}
	noError(t, yaml.Unmarshal([]byte(read(t, mounted["/etc/prometheus"]+"/prometheus.yml")), &scraping))
	var sources struct{ Datasources []struct{ URL string } }
	noError(t, yaml.Unmarshal([]byte(read(t, mounted["/etc/grafana/provisioning"]+"/datasources/prometheus.yaml")), &sources))
	for _, addr := range append(scraping.Jobs[0].Static[0].Targets, strings.TrimPrefix(sources.Datasources[0].URL, "http://")) {
		service, port, _ := strings.Cut(addr, ":")
		if ports := compose.Services[service].Ports; len(ports) == 0 || !strings.HasSuffix(ports[0], ":"+port) {
			t.Errorf("no service listens at %s", addr)
		}
	}
	var providers struct {
		Providers []struct{ Options struct{ Path string } }
	}
	noError(t, yaml.Unmarshal([]byte(read(t, mounted["/etc/grafana/provisioning"]+"/dashboards/varco.yaml")), &providers))
	read(t, mounted[providers.Providers[0].Options.Path]+"/varco.json")
}
