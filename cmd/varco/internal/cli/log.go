package cli

import (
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
