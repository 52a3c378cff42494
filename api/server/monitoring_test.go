package server_test

import (
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varco-limiter/varco/api/server"
)

func TestMetricsAreOpenAndProfilesAreForAdministrators(t *testing.T) {
	open := start(t)
	for _, status := range []int{200, 200, 429} {
		open.post("/v1/check", `{"attributes": {"ip": "192.0.2.1"}}`, status)
	}
	a := open.behind(server.Options{AdminTokens: []string{adminToken}, APITokens: []string{apiToken}})
	a.Metrics().MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "another_total"}, func() float64 { return 7 }))
	a.do("GET /metrics", "", nil, 200,
		`varco_checks_total{limit="login",outcome="allowed",variant=""} 2`+"\n",
		`varco_checks_total{limit="login",outcome="denied",variant=""} 1`+"\n",
		`varco_checks_total{limit="plan",outcome="denied",variant=""} 0`+"\n",
		`varco_decisions_total{result="exhausted"} 1`+"\n",
		`varco_check_seconds_bucket{le="+Inf"} 3`+"\n",
		"varco_is_leader 1\n", "varco_partitions_owned 271\n", "another_total 7\n", "go_goroutines")

	for _, path := range []string{"", "heap", "profile?seconds=1", "cmdline", "trace"} {
		a.do("GET /debug/pprof/"+path, "", nil, 401)
		a.do("GET /debug/pprof/"+path, "", bearer(apiToken), 403)
	}
	a.do("GET /debug/pprof/goroutine?debug=1", "", bearer(adminToken), 200, "meter.(*Meter).Run")
	a.do("GET /debug/pprof/", "", bearer(adminToken), 200, "heap")
	for _, seconds := range []string{"121", "0", "-1", "1e9", "99999999999999999999"} {
		a.do("GET /debug/pprof/profile?seconds="+seconds, "", bearer(adminToken), 400, "from 1 to 120")
	}
	open.do("GET /debug/pprof/heap", "", nil, 200)
	open.do("GET /debug/pprof/heap", "", http.Header{"Sec-Fetch-Site": {"cross-site"}}, 403)
}

func TestANodeThatIsNotReadyHasMetrics(t *testing.T) {
	launch(t, "a", "b").do("GET /metrics", "", nil, 200, "varco_ready 0\n", "varco_has_leader 0\n", "varco_is_leader 0\n")
}
