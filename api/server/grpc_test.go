package server_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/varcov1"
)

func TestGRPCSharesBucketsWithHTTP(t *testing.T) {
	a := start(t)
	limiter, check := varcov1.NewLimiterClient(a.conn), &varcov1.CheckRequest{Attributes: map[string]string{"ip": "203.0.113.7"}}
	a.post("/v1/check", `{"attributes": {"ip": "203.0.113.7"}}`, 200)
	if got := must(limiter.Limits(t.Context(), check)); !got.Allowed || got.Limits[0].Remaining != 1 {
		t.Errorf("limits: got %v", got)
	}
	batch := must(limiter.CheckBatch(t.Context(), &varcov1.CheckBatchRequest{Checks: []*varcov1.CheckRequest{check, check}}))
	if len(batch.Decisions) != 2 || batch.Decisions[0].Allowed == batch.Decisions[1].Allowed {
		t.Errorf("batch: got %v", batch)
	}
	if got := must(limiter.Check(t.Context(), check)); got.Allowed || got.Status != 429 || got.Reason != "exhausted" || got.RetryAfterMs == 0 {
		t.Errorf("a denial must be an answer: got %v", got)
	}
}

func TestGRPCReservation(t *testing.T) {
	ctx, key := t.Context(), map[string]string{"key": "k"}
	limiter := varcov1.NewLimiterClient(start(t).conn)
	held := must(limiter.Reserve(ctx, &varcov1.ReserveRequest{Attributes: key, Units: map[string]int64{"tokens": 40}})).Reservation
	extended := must(limiter.Extend(ctx, &varcov1.ExtendRequest{Reservation: held, TtlMs: new(int64(600_000))}))
	settled := must(limiter.Settle(ctx, &varcov1.SettleRequest{Reservation: held, Units: map[string]int64{"tokens": 25}}))
	charged := must(limiter.Charge(ctx, &varcov1.ChargeRequest{Attributes: key, Units: map[string]int64{"tokens": -5}}))
	if !extended.Changed || !settled.Changed || charged.Limits[0].Remaining != 9 || charged.Limits[1].Remaining != 80 {
		t.Errorf("got %v, %v, %v", extended, settled, charged)
	}
}

func TestGRPCErrorsNameTheField(t *testing.T) {
	a, ctx := start(t), t.Context()
	limiter, admin := varcov1.NewLimiterClient(a.conn), varcov1.NewAdminClient(a.conn)
	failure := func(_ any, err error) error { return err }
	newer := &varcov1.BucketRequest{Limit: "login"}
	newer.ProtoReflect().SetUnknown([]byte{9 << 3, 1})
	for field, err := range map[string]error{
		"cost":        failure(limiter.Check(ctx, &varcov1.CheckRequest{Cost: new(int64(-1))})),
		"rates.login": failure(limiter.Check(ctx, &varcov1.CheckRequest{Rates: map[string]string{"login": "9/s"}})),
		"reservation": failure(limiter.Settle(ctx, &varcov1.SettleRequest{Reservation: "made up"})),
		"source":      failure(admin.ApplyPolicy(ctx, &varcov1.ApplyPolicyRequest{Source: []byte("version: 1\nlimts: []")})),
		"request":     failure(admin.GetBucket(ctx, newer)),
	} {
		s := status.Convert(err)
		if s.Code() != codes.InvalidArgument || len(s.Details()) != 2 || s.Details()[0].(*errdetails.BadRequest).FieldViolations[0].Field != field {
			t.Errorf("%s: got %v with %v", field, err, s.Details())
		}
	}
	if err := failure(admin.GetPolicy(ctx, &varcov1.GetPolicyRequest{Revision: 99})); status.Code(err) != codes.NotFound {
		t.Errorf("an unknown revision: got %v", err)
	}
}

func TestABadMessageFailsOnlyItself(t *testing.T) {
	stream := must(varcov1.NewLimiterClient(start(t).conn).CheckStream(t.Context()))
	good := &varcov1.CheckRequest{Attributes: map[string]string{"ip": "203.0.113.7"}}
	for id, checks := range [][]*varcov1.CheckRequest{
		{good, {Cost: new(int64(-1))}},
		{good, {Attributes: map[string]string{"path": strings.Repeat("x", 1<<20)}}},
		{good, good},
	} {
		if err := stream.Send(&varcov1.CheckStreamRequest{Id: uint64(id), Checks: checks}); err != nil {
			t.Fatal(err)
		}
	}
	if err := stream.CloseSend(); err != nil {
		t.Fatal(err)
	}
	got := map[uint64]*varcov1.CheckStreamResponse{}
	for range 3 {
		answer := must(stream.Recv())
		got[answer.Id] = answer
	}
	if e := got[0].GetError(); e.GetField() != "checks[1].cost" || codes.Code(e.GetCode()) != codes.InvalidArgument || got[1].GetError().GetField() != "request" {
		t.Errorf("got %v and %v", got[0], got[1])
	}
	if d := got[2].GetDecisions(); len(d) != 2 || !d[0].Allowed || !d[1].Allowed {
		t.Errorf("got %v", got[2])
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestGRPCHealthKnowsEnvoysRateLimitService(t *testing.T) {
	a := start(t)
	for _, service := range []string{"ratelimit", "envoy.service.ratelimit.v3.RateLimitService"} {
		answer, err := healthpb.NewHealthClient(a.conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: service})
		if answer.GetStatus() != healthpb.HealthCheckResponse_SERVING {
			t.Errorf("%s: %v, %v", service, answer, err)
		}
	}
}

func TestGRPCHealthFollowsReadiness(t *testing.T) {
	a := start(t)
	health, request := healthpb.NewHealthClient(a.conn), &healthpb.HealthCheckRequest{Service: "varco.v1.Limiter"}
	watch := must(health.Watch(t.Context(), request))
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
		if checked, watched := must(health.Check(t.Context(), request)), must(watch.Recv()); checked.Status != want || watched.Status != want {
			t.Errorf("got %v and %v, want %v", checked, watched, want)
		}
		a.Withdraw()
	}
}

func TestGRPCIsUnavailableWhileStarting(t *testing.T) {
	_, err := varcov1.NewLimiterClient(launch(t, "a", "b", "c").conn).Check(t.Context(), &varcov1.CheckRequest{})
	if status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}

func TestReflection(t *testing.T) {
	stream := must(reflectionpb.NewServerReflectionClient(launch(t).conn).ServerReflectionInfo(t.Context()))
	for _, symbol := range []string{"varco.v1.Limiter.CheckStream", "varco.v1.Admin"} {
		request := &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: symbol}
		if err := stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: request}); err != nil {
			t.Fatal(err)
		}
		if got := must(stream.Recv()); got.GetFileDescriptorResponse() == nil {
			t.Errorf("%s: got %v", symbol, got)
		}
	}
}
