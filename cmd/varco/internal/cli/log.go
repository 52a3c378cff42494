package cli

import (
	"context"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

// logFlags say what a node logs, and how.
type logFlags struct {
	level  slog.Level
	format format
}

func (f *logFlags) register(flags *pflag.FlagSet) {
	f.format = format{name: "text", choices: []string{"text", "json"}}
	flags.TextVar(&f.level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error; debug has Raft's and gossip's own")
	flags.Var(&f.format, "log-format", "how to log: text, or json for an object a line")
}

func (f *logFlags) logger(w io.Writer) *slog.Logger {
	if f.format.json() {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: f.level}))
	}
	return newLogger(w, f.level)
}

func newLogger(w io.Writer, level slog.Leveler) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// hushable also drops admin changes, which a node logs whatever the level, while the level is above warnings.
// That keeps what the demo sets up from coming before the welcome.
type hushable struct {
	slog.Handler
	level slog.Leveler
}

func (h hushable) Handle(ctx context.Context, r slog.Record) error {
	if level := h.level.Level(); level > slog.LevelWarn && r.Level < level {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h hushable) WithAttrs(attrs []slog.Attr) slog.Handler {
	return hushable{h.Handler.WithAttrs(attrs), h.level}
}

func (h hushable) WithGroup(name string) slog.Handler {
	return hushable{h.Handler.WithGroup(name), h.level}
}
