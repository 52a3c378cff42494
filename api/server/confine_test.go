package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

// Every check with a key meets a limit of each team. The other team's all have "theirs" in their names.
const twoTeams = `regions: [test]
limits:
  - {name: plan, per: key, rate: 1000/30d, adaptive: {min: 500/30d, max: 2000/30d}}
  - {name: plan-bulk, per: batch, rate: 100000/s}
  - {name: plan-idle, per: never, rate: 1/day}
  - {name: theirs, per: key, rate: 1000/30d, home: test, caller_rate: true}
  - {name: theirs-moving, per: key, rate: 1000/30d, adaptive: {min: 500/30d, max: 2000/30d}}
  - {name: theirs-idle, per: never, rate: 1/day}
  - {name: theirs-slots, per: job, algorithm: concurrency, max: 5}
  - {name: theirs-bulk, per: batch, rate: 100000/s}
  - {name: theirs-door, per: ip, rate: 0/day}
`

const everyRight = "check,refund,read,support,policy,operate,tokens"

func startTeams(t *testing.T) *api {
	a := startWith(t, func(cfg *node.Config) { cfg.Policy = []byte(twoTeams) })
	return a.behind(server.Options{AdminTokens: []string{adminToken}, APITokens: []string{apiToken}})
}

// It walks the routes, so one that is added later is held to this too.
func TestAConfinedTokenLearnsNothingOfOtherLimits(t *testing.T) {
	a := startTeams(t)
	// The second pattern is a slip of the finger away from another team's limit.
	desk := a.token("desk", everyRight, "plan*", "their")
	a.token("other", "read", "theirs")
	mark := a.field(a.as(desk, "probe/open", "", 200), "mark")
	for _, limit := range []string{"plan", "theirs"} {
		subject := `{"limit": "` + limit + `", "attributes": {"key": "k"}`
		a.as(adminToken, "override/set", subject+`, "rate": "900/30d"}`, 200)
		a.as(adminToken, "bucket/grant", subject+`, "id": "g", "units": 1}`, 200)
	}
	a.as(adminToken, "policy/apply", fmt.Sprintf(`{"source": %q, "note": "for theirs"}`, strings.Replace(twoTeams, "max: 5", "max: 6", 1)), 200)
	for range 200 {
		a.do("POST /v1/check", `{"attributes": {"key": "k", "path": "`+mark+`"}, "units": {"theirs": 1}}`, bearer(apiToken), 200)
	}
	a.do("POST /v1/charge", `{"attributes": {"key": "k"}, "cost": -1}`, bearer(apiToken), 200)
	for _, route := range []string{"status", "traffic", "override/list", "adaptive/list", "token/list"} {
		a.as(adminToken, route, "", 200, "theirs")
		a.as(desk, route, "", 200)
	}

	answers := []string{
		a.as(desk, "probe/close", `{"mark": "`+mark+`"}`, 200, `"limit":"plan"`),
		a.as(desk, "traffic", `{"subjects": 1}`, 200, `"subjects":[{"limit":"plan"`, `"unmet_limits":["plan-bulk","plan-idle"]`),
	}
	for _, d := range a.routes() {
		if !strings.HasPrefix(d.name, "/v1/admin/") || d.name == "/v1/admin/probe/open" { // Its answer is random.
			continue
		}
		ask := func(limit string) string {
			if limit == "" {
				return a.answerTo(desk, d.name, "{}")
			}
			answer := a.answerTo(desk, d.name, `{"limit": "`+limit+`", "attributes": {"key": "k"}}`) + a.answerTo(desk, d.name, `{"limit": "`+limit+`"}`)
			return answer + a.answerTo(desk, d.name+"?limit="+limit, "{}")
		}
		answers = append(answers, ask(""), ask("plan"), ask("their"))
		if existing, missing := ask("theirs"), ask("nobody"); strings.ReplaceAll(existing, "theirs", "nobody") != missing || strings.HasPrefix(existing, "200") {
			t.Errorf("%s tells a limit that exists\n%s\nfrom one that does not\n%s", d.name, existing, missing)
		}
	}
	for _, answer := range answers {
		if strings.Contains(answer, "theirs") {
			t.Errorf("a confined token got %s", answer)
		}
	}
}

// answerTo returns the status and the body.
func (a *api) answerTo(token, path, body string) string {
	request := must(http.NewRequest(http.MethodPost, "http://"+a.ports.HTTP()+path, strings.NewReader(body)))
	request.Header = bearer(token)
	response, err := a.http.Do(request)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(must(io.ReadAll(response.Body))))
}

func TestAConfinedTokensChecksTouchOnlyItsLimits(t *testing.T) {
	a := startTeams(t)
	app := a.token("app", "check,refund", "plan*")
	ctx, limiter, key := a.with(app), varcov1.NewLimiterClient(a.conn), map[string]string{"key": "k"}
	const check = `{"attributes": {"key": "k"}`
	a.do("POST /v1/check", check+`, "cost": 100}`, bearer(apiToken), 200, "theirs")

	stream := must(limiter.CheckStream(ctx))
	_ = stream.Send(&varcov1.CheckStreamRequest{Checks: []*varcov1.CheckRequest{{Attributes: key}}})
	descriptor := &commonv3.RateLimitDescriptor{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: "k"}}}
	refund := &commonv3.RateLimitDescriptor{Entries: descriptor.Entries, IsNegativeHits: true}
	blocks := must(limiter.TakeBlocks(ctx, &varcov1.TakeBlocksRequest{Blocks: []*varcov1.WantedBlock{{Check: &varcov1.CheckRequest{Attributes: map[string]string{"batch": "a"}}, Checks: 10}}}))
	for _, answer := range []any{
		a.do("POST /v1/check", check+"}", bearer(app), 200, `"plan"`),
		a.do("POST /v1/check/batch", `{"checks": [`+check+"}]}", bearer(app), 200),
		a.do("POST /v1/limits", check+"}", bearer(app), 200),
		a.do("POST /v1/reserve", check+"}", bearer(app), 200),
		a.do("POST /v1/charge", check+`, "cost": -10}`, bearer(app), 200),
		must(limiter.Check(ctx, &varcov1.CheckRequest{Attributes: key})),
		must(limiter.Charge(ctx, &varcov1.ChargeRequest{Attributes: key, Cost: new(int64(-10))})),
		must(stream.Recv()),
		must(rls.NewRateLimitServiceClient(a.conn).ShouldRateLimit(ctx, &rls.RateLimitRequest{Domain: "d", Descriptors: []*commonv3.RateLimitDescriptor{descriptor, descriptor, refund}})),
		blocks,
	} {
		if strings.Contains(fmt.Sprint(answer), "theirs") {
			t.Errorf("a confined token got %v", answer)
		}
	}
	a.as(adminToken, "bucket/get", `{"limit": "theirs", "attributes": {"key": "k"}}`, 200, `"used":100,`)
	a.as(adminToken, "bucket/get", `{"limit": "theirs-bulk", "attributes": {"batch": "a"}}`, 200, `"used":0,"held":0,`)
	a.as(adminToken, "bucket/get", `{"limit": "plan", "attributes": {"key": "k"}}`, 200, `"used":86,`)
	a.do("GET /v1/auth", "", http.Header{"Varco-Token": {app}}, 200)
	a.do("GET /v1/auth", "", http.Header{"Varco-Token": {apiToken}}, 429)
	for _, limit := range []string{"theirs", "nobody"} {
		a.do("POST /v1/check", check+`, "rates": {"`+limit+`": "1/s"}}`, bearer(app), 403, "is outside them")
	}

	// What another token was given is not this one's to end.
	held := `{"reservation": "` + a.field(a.do("POST /v1/reserve", `{"attributes": {"job": "j"}}`, bearer(apiToken), 200), "reservation") + `"}`
	a.do("POST /v1/extend", held, bearer(app), 403, "holds units of another")
	a.do("POST /v1/settle", held, bearer(app), 403, "holds units of another")
	a.do("POST /v1/settle", held, bearer(apiToken), 200, `"changed":true`)
	theirs := must(limiter.TakeBlocks(a.with(apiToken), &varcov1.TakeBlocksRequest{Blocks: []*varcov1.WantedBlock{{Check: &varcov1.CheckRequest{Attributes: map[string]string{"batch": "b"}}, Checks: 10}}}))
	if blocks.Blocks[0].Token == "" || theirs.Blocks[0].Token == "" {
		t.Fatalf("no block in %v or %v", blocks, theirs)
	}
	for block, want := range map[string]codes.Code{blocks.Blocks[0].Token: codes.OK, theirs.Blocks[0].Token: codes.PermissionDenied} {
		if _, err := limiter.ReturnBlocks(ctx, &varcov1.ReturnBlocksRequest{Blocks: []*varcov1.SpentBlock{{Token: block}}}); status.Code(err) != want {
			t.Errorf("returning a block: got %v, want %v", err, want)
		}
	}
}

func TestAnotherLimitsCostCannotFailAConfinedCheck(t *testing.T) {
	a := guarded(t)
	const source = "limits: [{name: plan, rate: 5/s}, {name: theirs, rate: 7000/s, cost: 777}]"
	a.as(adminToken, "policy/apply", fmt.Sprintf(`{"source": %q}`, source), 200)
	app := a.token("app", "check", "plan")
	for _, path := range []string{"/plain", "/two/..%2Freadings"} {
		check := `{"attributes": {"path": "` + path + `"}, "cost": 999999999999999}`
		a.do("POST /v1/check", check, bearer(apiToken), 400, "777")
		a.do("POST /v1/check", check, bearer(app), 429, `"violated-policies":["plan"]`)
	}
}
