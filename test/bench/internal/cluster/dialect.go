package cluster

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

// repeat makes a request from a copy of check for each one.
func repeat(check []byte) func(checks int) []byte {
	return func(checks int) []byte { return bytes.Repeat(check, checks) }
}

// batchDialect is for a method whose request and response each repeat field 1.
func batchDialect(method string, check []byte, read func(answer []byte, t *load.Tally) error) load.Dialect {
	return load.Dialect{
		Path:    method,
		Request: repeat(rawgrpc.Append(nil, rawgrpc.Field{Number: 1, Bytes: check})),
		Read: func(body []byte, t *load.Tally) error {
			return rawgrpc.Fields(body, func(f rawgrpc.Field) error { return read(f.Bytes, t) })
		},
	}
}

// numberAfter reads the digits that follow label.
func numberAfter(text []byte, label string) (int64, error) {
	_, rest, _ := bytes.Cut(text, []byte(label))
	digits := 0
	for digits < len(rest) && '0' <= rest[digits] && rest[digits] <= '9' {
		digits++
	}
	if digits == 0 {
		return 0, fmt.Errorf("no number after %s in %q", label, text)
	}
	return strconv.ParseInt(string(rest[:digits]), 10, 64)
}
