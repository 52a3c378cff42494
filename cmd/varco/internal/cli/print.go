package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"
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

// isControl reports whether a terminal would act on r and not show it.
func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable escapes what a terminal would act on, but for the runes in keep.
func printable(s string, keep ...rune) string {
	var b strings.Builder
	for _, r := range s {
		if isControl(r) && !slices.Contains(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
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
		if r > '~' && isControl(r) {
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

// span spells milliseconds for a person: 250ms, 11.5s, 1h5m, 12d3h.
func span(ms int64) string {
	const second, minute, hour, day = 1000, 60_000, 3_600_000, 86_400_000
	two := func(large, small int64, largeName, smallName string) string {
		up := (ms + small - 1) / small * small
		text := fmt.Sprint(up/large, largeName)
		if rest := up % large / small; rest > 0 {
			text += fmt.Sprint(rest, smallName)
		}
		return text
	}
	switch {
	case ms >= day:
		return two(day, hour, "d", "h")
	case ms >= hour:
		return two(hour, minute, "h", "m")
	case ms >= minute:
		return two(minute, second, "m", "s")
	}
	return (time.Duration(ms) * time.Millisecond).String()
}

func moment(t *timestamppb.Timestamp) string {
	if t == nil {
		return "never"
	}
	return t.AsTime().Format(time.RFC3339)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}
