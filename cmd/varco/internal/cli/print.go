package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/display"
)

// format is the value of --output.
type format struct {
	name    string
	choices []string
}

func (f *format) register(cmd *cobra.Command, more ...string) {
	f.name, f.choices = "text", append([]string{"text", "json"}, more...)
	cmd.Flags().VarP(f, "output", "o", "what to print: "+strings.Join(f.choices, ", "))
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "format" }
func (f *format) json() bool     { return f.name == "json" }

func (f *format) Set(name string) error {
	name = strings.ToLower(name)
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("must be one of %s", strings.Join(f.choices, ", "))
	}
	f.name = name
	return nil
}

func printableLines(s string) string {
	return printable(strings.ReplaceAll(s, "\r\n", "\n"), '\n', '\t')
}

// say prints a line, with users' text in it made harmless.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable(fmt.Sprintf(format, args...)))
}

// printJSON prints compact JSON indented.
func printJSON(w io.Writer, compact []byte) error {
	var indented bytes.Buffer
	if err := json.Indent(&indented, compact, "", "  "); err != nil {
		return err
	}
	fmt.Fprintln(w, printableJSON(indented.String()))
	return nil
}

// printableJSON escapes the control characters above ASCII, which JSON may hold as they are.
func printableJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r > '~' && display.IsControl(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func printValue(w io.Writer, v any) error {
	compact, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return printJSON(w, compact)
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func moment(t *timestamppb.Timestamp) string {
	if t == nil {
		return "never"
	}
	return t.AsTime().Format(time.RFC3339)
}

// Nearly every command uses these.
var (
	printable = display.Printable
	plural    = display.Plural
	span      = display.Span
)
