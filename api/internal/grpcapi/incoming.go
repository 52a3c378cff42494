package grpcapi

import (
	"cmp"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/bucket"
)

// The tags of an Incoming.
const (
	tagPeer    = 1<<3 | wire.Bytes
	tagMethod  = 2<<3 | wire.Bytes
	tagPath    = 3<<3 | wire.Bytes
	tagHost    = 4<<3 | wire.Bytes
	tagHeaders = 5<<3 | wire.Bytes
)

var errTooManyHeaders = bucket.Invalid("headers", "may have at most %d lines", call.MaxHeaders)

func decodeIncoming(b []byte, c *call.Call) error {
	request, err := c.AddIncoming()
	r := wire.Read(b)
	for err == nil && r.Next() {
		switch r.Tag {
		case tagPeer:
			request.Peer = identify.Addr(alias(r.Bytes))
		case tagMethod:
			request.Method = alias(r.Bytes)
		case tagPath:
			request.Path = alias(r.Bytes)
		case tagHost:
			request.Host = alias(r.Bytes)
		case tagHeaders:
			err = decodeHeader(r.Bytes, request)
		default:
			err = r.Unknown()
		}
	}
	return cmp.Or(err, r.Err)
}

func decodeHeader(b []byte, request *identify.Request) error {
	if len(request.Headers) == call.MaxHeaders {
		return errTooManyHeaders
	}
	var line identify.Header
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagKey:
			line.Name = alias(r.Bytes)
		case tagText:
			line.Value = alias(r.Bytes)
		default:
			return r.Unknown()
		}
	}
	request.Headers = append(request.Headers, line)
	return r.Err
}

// appendHeaders appends a Decision's headers: the very ones that HTTP would send.
func appendHeaders(b []byte, d *bucket.Decision, openAI bool) []byte {
	render.EachHeader(d, openAI, func(name, value []byte) {
		var start int
		b, start = wire.Open(b, 10)
		b = wire.Close(wire.AppendString(wire.AppendString(b, 1, alias(name)), 2, alias(value)), start)
	})
	return b
}
