package httpapi

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/fromjson"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// These routes and fields are for those who write a client or a middleware.

func heartbeat(limiter *call.Limiter) route {
	return route{probe: true, handle: func(ctx *fasthttp.RequestCtx) {
		beat, err := limiter.Heartbeat(forChecks(ctx))
		if err != nil {
			fail(ctx, err)
			return
		}
		body, _ := json.Marshal(beat) // strings and a boolean always marshal
		ctx.SetContentTypeBytes(typeJSON)
		ctx.SetBody(append(body, '\n'))
	}}
}

// appendDecision appends one of c's decisions, with the end user's headers if its check had an incoming.
func appendDecision(b []byte, c *call.Call, index int) []byte {
	d := &c.Decisions[index]
	b = apijson.AppendDecision(b, d)
	if c.HasIncoming(index) {
		b = append(appendHeaders(b[:len(b)-len("}")], d, c.OpenAIHeaders), '}')
	}
	return b
}

func appendHeaders(b []byte, d *bucket.Decision, openAI bool) []byte {
	b = append(b, `,"headers":[`...)
	start := len(b)
	render.EachHeader(d, openAI, func(name, value []byte) {
		if len(b) > start {
			b = append(b, ',')
		}
		// These headers are printable ASCII, which Go quotes as JSON does.
		b = strconv.AppendQuote(append(b, `{"name":`...), view(name))
		b = strconv.AppendQuote(append(b, `,"value":`...), view(value))
		b = append(b, '}')
	})
	return append(b, ']')
}

func takeBlocks(limiter *call.Limiter) route {
	return route{handle: func(ctx *fasthttp.RequestCtx) {
		ticket, err := limiter.Enter(call.Batch, len(ctx.PostBody()))
		if err != nil {
			fail(ctx, err)
			return
		}
		defer ticket.Leave()
		wanted, err := fromjson.Blocks(ctx.PostBody())
		defer wanted.Release()
		if err != nil {
			fail(ctx, err)
			return
		}
		ticket.Decoded(len(wanted))
		limiter.TakeBlocks(forChecks(ctx), wanted)
		b := []byte(`{"blocks":[`)
		for i := range wanted {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendBlock(b, &wanted[i])
		}
		ctx.SetContentTypeBytes(typeJSON)
		ctx.SetBody(append(b, "]}\n"...))
	}}
}

func appendBlock(b []byte, w *call.WantedBlock) []byte {
	b = strconv.AppendInt(append(b, `{"checks":`...), w.Block.Checks, 10)
	switch {
	case w.Err != nil:
		b = append(append(b, `,"error":`...), render.ProblemOf(w.Err).JSON()...)
	case w.Block.Checks > 0:
		b = strconv.AppendQuote(append(b, `,"token":`...), w.Block.Token)
		b = appendDecision(append(b, `,"decision":`...), w.Call, 0)
	}
	return append(b, '}')
}

func returnBlocks(limiter *call.Limiter) route {
	return method(func(ctx context.Context, r *varcov1.ReturnBlocksRequest) (*varcov1.ReturnBlocksResponse, error) {
		return &varcov1.ReturnBlocksResponse{}, limiter.ReturnBlocks(ctx, r)
	})
}
