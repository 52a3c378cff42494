package fromjson

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/bucket"
)

// fields reads an object whose members may have only the given names, each once.
func (s *scanner) fields(names []string, member func(name string) error) error {
	var read seen
	return s.object(func(name string) error {
		field := slices.Index(names, name)
		if field < 0 {
			return unknownField(strings.Join(names, ", "))
		}
		if read.again(field) {
			return call.ErrRepeated
		}
		return member(name)
	})
}

var (
	incomingFields = []string{"peer", "method", "path", "host", "headers"}
	headerFields   = []string{"name", "value"}
)

// incoming reads the end user's request behind c's last check.
func (s *scanner) incoming(c *call.Call) error {
	if s.word("null") {
		return nil
	}
	request, err := c.AddIncoming()
	if err != nil {
		return err
	}
	return s.fields(incomingFields, func(name string) error {
		if name == "headers" {
			return s.list(func() error { return s.header(request) })
		}
		text, err := s.string()
		switch name {
		case "peer":
			request.Peer = identify.Addr(text)
		case "method":
			request.Method = text
		case "path":
			request.Path = text
		case "host":
			request.Host = text
		}
		return err
	})
}

func (s *scanner) header(request *identify.Request) error {
	if len(request.Headers) == call.MaxHeaders {
		return bucket.Invalid("", "one too many: there may be at most %d lines", call.MaxHeaders)
	}
	var line identify.Header
	err := s.fields(headerFields, func(name string) (err error) {
		if name == "name" {
			line.Name, err = s.string()
		} else {
			line.Value, err = s.string()
		}
		return err
	})
	request.Headers = append(request.Headers, line)
	return err
}
