package consensus

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes Raft's log on at debug level. Its errors repeat many times a
// second for as long as a peer is down; what an operator needs is logged once, by
// the code that sees the change.
func raftLogger(log *slog.Logger) hclog.Logger {
	if !log.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Off, Output: io.Discard})
	logger.RegisterSink(debugSink{log.With("component", "raft")})
	return logger
}

type debugSink struct{ log *slog.Logger }

// Accept implements hclog.SinkAdapter. Raft's values are made for printing, not for JSON.
func (s debugSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level < hclog.Info {
		return
	}
	attrs := []any{"severity", level.String()}
	for pair := range slices.Chunk(args, 2) {
		value := pair[len(pair)-1]
		if f, ok := value.(hclog.Format); ok {
			value = fmt.Sprintf(fmt.Sprint(f[0]), f[1:]...)
		}
		attrs = append(attrs, fmt.Sprint(pair[0]), fmt.Sprint(value))
	}
	s.log.Debug(message, attrs...)
}
