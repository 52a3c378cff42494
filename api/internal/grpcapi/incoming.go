package grpcapi

import (
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/bucket"
)

// The tags of an Incoming.
const (
	tagPeer    = 1<<3 | delimited
	tagMethod  = 2<<3 | delimited
	tagPath    = 3<<3 | delimited
	tagHost    = 4<<3 | delimited
	tagHeaders = 5<<3 | delimited
)

var errTooManyHeaders = bucket.Invalid("headers", "may have at most %d lines", call.MaxHeaders)

func decodeIncoming(b []byte, c *call.Call) error {
	r, err := c.AddIncoming()
	for f := (field{}); err == nil && len(b) > 0; {
		if b, err = f.read(b); err != nil {
			break
		}
		switch f.tag {
		case tagPeer:
			r.Peer = identify.Addr(alias(f.bytes))
		case tagMethod:
			r.Method = alias(f.bytes)
		case tagPath:
			r.Path = alias(f.bytes)
		case tagHost:
			r.Host = alias(f.bytes)
		case tagHeaders:
			err = decodeHeader(f.bytes, r)
		default:
			err = f.unknown()
		}
	}
	return err
}

func decodeHeader(b []byte, r *identify.Request) (err error) {
	if len(r.Headers) == call.MaxHeaders {
		return errTooManyHeaders
	}
	var (
		line identify.Header
		f    field
	)
	for len(b) > 0 {
		switch b, err = f.read(b); {
		case err != nil:
			return err
		case f.tag == tagKey:
			line.Name = alias(f.bytes)
		case f.tag == tagText:
			line.Value = alias(f.bytes)
		default:
			return f.unknown()
		}
	}
	r.Headers = append(r.Headers, line)
	return nil
}

// appendHeaders appends a Decision's headers: the very ones that HTTP would send.
func appendHeaders(b []byte, d *bucket.Decision) []byte {
	render.EachHeader(d, func(name, value []byte) {
		var start int
		b, start = openMessage(b, 10)
		b = closeMessage(appendString(appendString(b, 1, alias(name)), 2, alias(value)), start)
	})
	return b
}
