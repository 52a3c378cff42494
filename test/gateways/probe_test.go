package gateways

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// administer runs a varco command against the world's node a.
func (w *world) administer(t *testing.T, args ...string) (output string, code int) {
	return proc.Run(t, append(args, "--addr", w.cluster.Node("a").GRPC, "--admin-token-file", w.adminTokenFile)...)
}

// probed returns a world with one limit, which is never used up.
func probed(t *testing.T, paths string) *world {
	w, file := newWorld(t, "a", "b"), filepath.Join(t.TempDir(), "policy.yaml")
	proc.WriteFile(t, file, "identify: {paths: "+paths+"}\nlimits: [{name: login, match: {method: POST, path: /login}, per: [host, ip], rate: 1000/s}]\n")
	if output, code := w.administer(t, "policy", "apply", file); code != 0 {
		t.Fatal(output)
	}
	return w
}

func (w *world) probe(t *testing.T, g *gateway) (report string, code int) {
	return w.administer(t, "probe", "--method", "POST", strings.TrimSuffix(g.URL(), "/")+"/login")
}

func TestAProbeCatchesWhatTheReleasedSamplesMiss(t *testing.T) {
	w := probed(t, "loose")
	for _, c := range []struct {
		program  string
		scenario scenario
		miss     string
	}{
		{"nginx", frontController, "MISS, as given: no node was asked"},
		{"caddy", frontController, "MISS, as given: Varco was told the path /index.php"},
		{"caddy", behindBalancer, "MISS, forged X-Forwarded-Host: Varco took the client's word"},
	} {
		t.Run(c.scenario.name+"/"+c.program, func(t *testing.T) {
			t.Parallel()
			report, code := w.probe(t, w.start(t, need(t, c.program), released, c.scenario))
			if code != 1 || !strings.Contains(report, c.miss) {
				t.Errorf("with the released sample it exits with %d:\n%s", code, report)
			}
			// Behind the balancer the probe's own address is a trusted one, so that is a miss of another kind.
			report, code = w.probe(t, w.start(t, need(t, c.program), current, c.scenario))
			if code > 1 || strings.Contains(report, c.miss) {
				t.Errorf("with today's sample it exits with %d:\n%s", code, report)
			}
		})
	}
}

func TestAProbeFindsNoMissInTodaysSamples(t *testing.T) {
	w := probed(t, "loose")
	for _, p := range programs {
		if _, applies := frontController.sites[p.kind]; !applies {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			report, code := w.probe(t, w.start(t, need(t, p.name), current, frontController))
			if code != 0 || !regexp.MustCompile(`(?m)^as given +ok +200 +yes +login$`).MatchString(report) {
				t.Errorf("it exits with %d:\n%s", code, report)
			}
		})
	}
}

func TestAProbeSaysWhatItCouldNotProve(t *testing.T) {
	w := newWorld(t, "a")
	g := w.start(t, need(t, "nginx"), current, scenario{})
	const untested = "Note: no request was denied, so whether the gateway passes a denial on was not tested.\n"
	for _, c := range []struct {
		limit, says string
		code        int
		denies      bool
	}{
		{"rate: 1000/s", "No miss.", 0, false},
		{"rate: 0/s", "No miss.", 0, true},
		{"rate: 1000/s, unit: tokens", "MISS, as given: such requests can never use up all", 1, false},
		{"algorithm: concurrency, max: 5", "MISS, as given: such requests can never use up all", 1, false},
	} {
		file := filepath.Join(t.TempDir(), "policy.yaml")
		proc.WriteFile(t, file, "limits: [{name: all, per: ip, "+c.limit+"}]\n")
		if output, code := w.administer(t, "policy", "apply", file); code != 0 {
			t.Fatal(output)
		}
		report, code := w.probe(t, g)
		if code != c.code || !strings.Contains(report, c.says) || strings.HasSuffix(report, untested) == c.denies {
			t.Errorf("with %s it exits with %d:\n%s", c.limit, code, report)
		}
	}
}

func TestAProbeFindsThatAnotherSpellingEscapes(t *testing.T) {
	w := probed(t, "exact")
	report, code := w.probe(t, w.start(t, need(t, "nginx"), current, frontController))
	if code != 1 || !strings.Contains(report, "MISS, spelt /LOGIN: it escaped login: set identify: {paths: loose}") {
		t.Errorf("it exits with %d:\n%s", code, report)
	}
	t.Log(report)
}
