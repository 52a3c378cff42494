package client_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/client"
)

func Example() {
	addr, stop := startNode(`{name: search, per: user, rate: 2/hour}`)
	defer stop()

	limiter, err := client.New(client.Config{Addrs: []string{addr}, WhenUnanswered: client.Allow})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	for range 3 {
		d, err := limiter.Check(context.Background(), client.Request{
			Attributes: []client.Attribute{{Name: "user", Value: "ada"}},
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed, d.Status, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 200 0s
	// true 200 0s
	// false 429 30m0s
}

func ExampleClient_Reserve() {
	addr, stop := startNode(`{name: tpm, per: api_key, rate: 9000/365d, unit: tokens}`)
	defer stop()
	limiter, err := client.New(client.Config{Addrs: []string{addr}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	ctx, prompt := context.Background(), client.Request{
		Attributes: []client.Attribute{{Name: "api_key", Value: "k1"}},
		Units:      []client.Amount{{Unit: "tokens", Count: 4000}}, // the most that it may use
	}
	d, err := limiter.Reserve(ctx, prompt, time.Minute)
	if err != nil || !d.Allowed {
		log.Fatal(d.Detail, err)
	}
	if _, err := limiter.Settle(ctx, d.Reservation, client.Amount{Unit: "tokens", Count: 830}); err != nil {
		log.Fatal(err)
	}
	after, err := limiter.Limits(ctx, prompt)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Limits[0].Remaining, "while it was held;", after.Limits[0].Remaining, "now")
	// Output: 5000 while it was held; 8170 now
}

func ExampleClient_Middleware() {
	addr, stop := startNode(`{name: login, match: {method: POST, path: /login}, per: ip, rate: 2/hour}`)
	defer stop()
	limiter, err := client.New(client.Config{Addrs: []string{addr}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	app := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "welcome") })
	site := httptest.NewServer(limiter.Middleware(client.MiddlewareOptions{})(app))
	defer site.Close()

	for range 3 {
		response, err := http.Post(site.URL+"/login", "", nil)
		if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
		fmt.Println(response.Status, response.Header.Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 OK 1
	// 200 OK 0
	// 429 Too Many Requests 0
}

func ExampleClient_UnaryInterceptor() {
	addr, stop := startNode(`{name: probes, match: {path: /grpc.health.v1.Health/*}, per: ip, rate: 1/hour, message: Ask less often.}`)
	defer stop()
	limiter, err := client.New(client.Config{Addrs: []string{addr}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	app := grpc.NewServer(
		grpc.ChainUnaryInterceptor(limiter.UnaryInterceptor(client.InterceptorOptions{})),
		grpc.ChainStreamInterceptor(limiter.StreamInterceptor(client.InterceptorOptions{})),
	)
	healthpb.RegisterHealthServer(app, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go app.Serve(listener) //nolint:errcheck // it ends with Stop
	defer app.Stop()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	for range 2 {
		_, err := healthpb.NewHealthClient(conn).Check(context.Background(), &healthpb.HealthCheckRequest{})
		fmt.Printf("%v %q\n", status.Code(err), status.Convert(err).Message())
	}
	// Output:
	// OK ""
	// ResourceExhausted "Ask less often."
}
