package monitoring_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

const policy = `regions: [milano, roma]
limits:
  - {name: login, per: ip, rate: 3/day}
  - {name: api, per: user, rate: 20/day, variants: [{name: vip, match: {tier: vip}, rate: 50/day}]}
  - {name: trial, per: user, rate: 1/day, shadow: true}
  - {name: plan, per: tenant, rate: 1000/day, home: roma}
  - {name: search, per: user, rate: 20/s, adaptive: {max: 40/s, every: 1s, few: 1}}
  - {name: export, per: account, rate: 5/day} # which no check meets
  - {name: door, per: visitor, rate: 1/day, ban: 1h}
  - {name: provider, per: model, rate: 10/day, fair: {by: team}}
  - {name: printer, per: floor, rate: 1/minute}
  - {name: quota, per: customer, rate: 2/day, algorithm: fixed_window, notify: [50%]}
`

// traffic sends each node a few checks that between them have every outcome, wait for commits,
// name a unit that no limit counts, and cause a ban, a denial by share, a warning and a wait.
func traffic(t *testing.T, nodes []*proc.Node) func() {
	round := 0
	return func() {
		round++
		for _, n := range nodes {
			user := "shopper-" + strconv.Itoa(round)
			_, _ = n.Limiter.CheckBatch(t.Context(), &varcov1.CheckBatchRequest{Checks: []*varcov1.CheckRequest{
				{Attributes: map[string]string{"ip": "203.0.113.7", "user": user}},
				{Attributes: map[string]string{"user": user, "tier": "vip", "tenant": "acme"}, Units: map[string]int64{"uncounted": 1}},
				{Attributes: map[string]string{"visitor": "shopper-0"}},
				{Attributes: map[string]string{"model": user, "team": "greedy"}, Cost: new(int64(5))},
				{Attributes: map[string]string{"customer": user}},
			}}) // If it fails, a query finds no data.
			go func() {
				_, _ = n.Limiter.Check(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{"floor": "1"}, WaitMs: 300_000})
			}()
		}
	}
}

type prometheus struct{ url string }

// startPrometheus runs it on the shipped configuration, sped up, with these regions' nodes.
func startPrometheus(t *testing.T, regions map[string][]*proc.Node) prometheus {
	path, err := exec.LookPath("prometheus")
	proc.Need(t, "Prometheus", err)
	config, _, _ := strings.Cut(strings.ReplaceAll(read(t, "deploy/prometheus/prometheus.yml"), "15s", "1s"), "      - labels:")
	for region, nodes := range regions {
		for _, n := range nodes {
			config += fmt.Sprintf("      - {labels: {region: %s}, targets: [%q]}\n", region, n.HTTP)
		}
	}
	dir := t.TempDir()
	proc.WriteFile(t, filepath.Join(dir, "prometheus.yml"), config)
	proc.WriteFile(t, filepath.Join(dir, "alerts.yml"), read(t, "deploy/prometheus/alerts.yml"))
	cmd := exec.Command(path, "--config.file", "prometheus.yml", "--storage.tsdb.path", "data", "--web.listen-address", "127.0.0.1:0")
	cmd.Dir = dir
	p := proc.Start(t, "prometheus", cmd)
	addr := p.AwaitLog(`msg="Listening on".* address=(\S+)\s`)[1]
	p.AwaitLog("Server is ready")
	return prometheus{"http://" + addr}
}

func get(url string) (string, error) {
	response, err := (&http.Client{Timeout: proc.Patience}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// has returns nil if a query gives a number, in a series with these labels.
func (p prometheus) has(query string, labels ...string) error {
	body, err := get(p.url + "/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	if err := json.Unmarshal([]byte(body), &answer); err != nil {
		return err
	}
	for _, series := range answer.Data.Result {
		if series.Value[1] != "NaN" && !slices.ContainsFunc(labels, func(l string) bool { return series.Metric[l] == "" }) {
			return nil
		}
	}
	return fmt.Errorf("%s gives no number with the labels %q: %s", query, labels, body)
}

// A query must give data that has its labels.
type query struct {
	expr   string
	labels []string
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// queries returns a dashboard's, as Grafana sends them with All chosen.
func queries(d dashboard) (all []query) {
	pairs := []string{"$__rate_interval", "1m"}
	for _, v := range d.Templating.List {
		pairs = append(pairs, "$"+v.Name, v.AllValue)
	}
	expand := strings.NewReplacer(pairs...).Replace
	for _, v := range d.Templating.List {
		if v.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(v.Query)
			all = append(all, query{expand(parts[1]), parts[2:]})
		}
	}
	for _, p := range d.Panels {
		for _, target := range p.Targets {
			// A limit's own rule has no variant.
			labels := slices.DeleteFunc(matches(`{{(\w+)}}`, target.LegendFormat), func(l string) bool { return l == "variant" })
			all = append(all, query{expand(target.Expr), labels})
		}
	}
	return all
}

func TestPrometheusScrapesALiveCluster(t *testing.T) {
	_, err := exec.LookPath("prometheus")
	proc.Need(t, "Prometheus", err)
	milano, roma := proc.NewCluster(t, policy), proc.NewCluster(t, policy)
	roma.SecretFile = milano.SecretFile
	home := roma.Start("r", "--region", "roma", "--bootstrap", "r")
	var nodes []*proc.Node
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, milano.Start(name, "--region", "milano", "--bootstrap", "a,b,c", "--join", home.Gossip))
	}
	p, send := startPrometheus(t, map[string][]*proc.Node{"milano": nodes, "roma": {home}}), traffic(t, nodes)
	milano.Settle()
	await := func(q query) {
		t.Helper()
		proc.Eventually(t, "data", func() error {
			err := p.has(q.expr, q.labels...)
			if err != nil {
				send()
				time.Sleep(200 * time.Millisecond) // Nothing changes before the next scrape.
			}
			return err
		})
	}

	all := queries(readDashboard(t))
	for _, q := range all {
		await(q)
	}
	// These panels would have data, but only zeros, if nothing were counted.
	for _, metric := range []string{"varco_bans", "varco_waiters", "varco_waits_total", "varco_fair_tenants", "varco_over_share_checks_total", "varco_warnings_fired_total"} {
		panel := all[slices.IndexFunc(all, func(q query) bool { return strings.Contains(q.expr, metric+"{") })]
		await(query{panel.expr + " > 0", panel.labels})
	}
	// Demand leaves out the heaviest subjects, and so reads 0 until there are others.
	await(query{expr: `varco_adaptive_demand{series="measured"} > 0`})
	// No check is sent to roma, so a panel that took one node's word would list every limit.
	unmet := all[slices.IndexFunc(all, func(q query) bool { return strings.Contains(q.expr, "varco_limit_unmet") })].expr
	await(query{expr: "(" + unmet + `) and on (limit) varco_limit_unmet{limit="export"} and on () count(` + unmet + ") == 1"})
	// promtool's cases make their series up, so they would not notice a name that is wrong.
	for _, r := range rules(t) {
		for _, selector := range matches(`\b((?:varco[_:][\w:]+|up\b)(?:{[^}]*})?)`, r.Expr) {
			if name, _, _ := strings.Cut(selector, "{"); !strings.HasPrefix(name, "varco_kafka_") {
				await(query{selector, []string{"region"}})
			} else if !strings.Contains(read(t, "docs/kafka.md"), "| `"+name) {
				t.Errorf("%s names %s, which docs/kafka.md does not", r.Alert, name)
			}
		}
	}
	await(query{expr: `ALERTS{alertname="VarcoBucketsLow", limit="login"}`})

	served, err := get("http://" + nodes[0].HTTP + "/metrics")
	noError(t, err)
	promtool(t, served, "check", "metrics")
	noError(t, documented(read(t, "docs/monitoring.md"), served))
	if strings.Contains(served, "203.0.113.7") || strings.Contains(served, "shopper-") {
		t.Errorf("a metric names a subject:\n%s", served)
	}

	nodes[1].Kill()
	nodes[2].Kill()
	await(query{expr: `ALERTS{alertname="VarcoNoLeader", region="milano"}`})
	await(query{expr: `ALERTS{alertname="VarcoServingFromLeases", instance="` + nodes[0].HTTP + `"}`})
	await(query{expr: `count(ALERTS{alertname="VarcoNodeDown"}) == 2`})
	await(query{expr: `ALERTS{alertname="VarcoRegionSilent", region="roma", other_region="milano"}`})
}

// documented returns nil if a page's tables have the metrics that are served, and no others
// but those that it says need something more.
func documented(page, served string) (err error) {
	// A row's first cell may name several.
	inRows := func(text string) []string {
		return matches("`(varco_\\w+)", strings.Join(matches("(?m)^\\| (`varco_[^|]*)", text), " "))
	}
	always, _, _ := strings.Cut(page, "### With other features")
	names := matches(`# TYPE (varco_\w+)`, served)
	for _, name := range names {
		if !slices.Contains(inRows(page), name) {
			err = errors.Join(err, fmt.Errorf("%s is served, and has no row in docs/monitoring.md", name))
		}
	}
	for _, name := range inRows(always) {
		if !slices.Contains(names, name) {
			err = errors.Join(err, fmt.Errorf("%s is in docs/monitoring.md, and is not served", name))
		}
	}
	return err
}
