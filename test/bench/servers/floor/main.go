// Floor answers Varco's checks without deciding them, or even decoding them. What
// it costs is what gRPC and HTTP cost.
package main

import (
	"bytes"
	"context"
	"flag"
	"log"
	"net"
	"runtime/debug"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

const jsonAnswer = `{"allowed":true,"status":200,"retry_after_ms":0,"delay_ms":0,"degraded":false,` +
	`"limits":[{"name":"user","allowed":true,"limit":1000000,"remaining":999999,"reset_ms":4}]}`

func main() {
	grpcAddr := flag.String("grpc", "127.0.0.1:0", "the address of the gRPC server")
	httpAddr := flag.String("http", "127.0.0.1:0", "the address of the HTTP server")
	journalPath := flag.String("journal", "", "a file to which each answer over HTTP is synced first")
	flag.Parse()
	debug.SetGCPercent(400) // 16 MiB between collections, as Varco has
	grpcPort, httpPort := must(net.Listen("tcp", *grpcAddr)), must(net.Listen("tcp", *httpAddr))

	var durable *journal
	if *journalPath != "" {
		durable = openJournal(*journalPath)
	}
	go func() {
		log.Fatal(fasthttp.Serve(httpPort, func(ctx *fasthttp.RequestCtx) {
			if durable != nil {
				durable.record()
			}
			ctx.SetContentType("application/json")
			ctx.SetBodyString(jsonAnswer)
		}))
	}()
	log.Fatal(grpcServer().Serve(grpcPort))
}

func grpcServer() *grpc.Server {
	decision := &varcov1.Decision{Allowed: true, Status: 200, Limits: []*varcov1.Limit{
		{Name: "user", Allowed: true, Limit: 1_000_000, Remaining: 999_999, ResetMs: 4},
	}}
	alone := must(decision.MarshalVT())
	inBatch := must((&varcov1.CheckBatchResponse{Decisions: []*varcov1.Decision{decision}}).MarshalVT())

	server := grpc.NewServer(
		grpc.ForceServerCodecV2(rawgrpc.Codec{}),
		grpc.NumStreamWorkers(64),
		grpc.StaticStreamWindowSize(rawgrpc.StreamWindow),
		grpc.StaticConnWindowSize(rawgrpc.ConnectionWindow),
	)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: varcov1.Limiter_ServiceDesc.ServiceName,
		Methods: []grpc.MethodDesc{
			method("Check", func([]byte) ([]byte, error) { return alone, nil }),
			method("CheckBatch", func(request []byte) ([]byte, error) {
				checks := 0
				err := rawgrpc.Fields(request, func(rawgrpc.Field) error { checks++; return nil })
				return bytes.Repeat(inBatch, checks), err
			}),
		},
	}, nil)
	return server
}

func method(name string, answer func(request []byte) ([]byte, error)) grpc.MethodDesc {
	handler := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var message []byte
		err := decode(&message)
		if err == nil {
			message, err = answer(message)
		}
		return &message, err
	}
	return grpc.MethodDesc{MethodName: name, Handler: handler}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
