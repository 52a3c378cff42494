package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/bucket/policy"
)

// pairs reads NAME=VALUE arguments. A value may hold further equals signs.
func pairs(args []string, example string) (map[string]string, error) {
	values := map[string]string{}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("%q must be NAME=VALUE, such as %s", arg, example)
		}
		if _, repeated := values[name]; repeated {
			return nil, fmt.Errorf("%s is given twice", name)
		}
		values[name] = value
	}
	return values, nil
}

func attributesOf(args []string) (map[string]string, error) { return pairs(args, "ip=203.0.113.7") }

// usage is what a check uses, as flags.
type usage struct {
	cost         whole
	units, rates []string
}

func (u *usage) register(cmd *cobra.Command) {
	u.cost = 1
	cmd.Flags().Var(&u.cost, "cost", "what to take from each limit without a unit; 0 only asks")
	cmd.Flags().StringSliceVar(&u.units, "unit", nil, "an amount of a unit, as `NAME=N`; may be repeated")
	cmd.Flags().StringSliceVar(&u.rates, "rate", nil, "the rate of a limit with caller_rate, as `LIMIT=RATE`; may be repeated")
}

func (u *usage) read() (units map[string]int64, rates map[string]string, err error) {
	amounts, err := pairs(u.units, "--unit tokens=1200")
	if err != nil {
		return nil, nil, err
	}
	units = map[string]int64{}
	for name, text := range amounts {
		var n whole
		if err := n.Set(text); err != nil {
			return nil, nil, fmt.Errorf("--unit %s=%s: %w", name, text, err)
		}
		units[name] = int64(n)
	}
	rates, err = pairs(u.rates, "--rate webhook=10/s")
	return units, rates, err
}

// whole is a decimal flag. The flag package's own would read 010 as eight.
type whole int64

func (n *whole) String() string { return strconv.FormatInt(int64(*n), 10) }
func (n *whole) Type() string   { return "N" }

func (n *whole) Set(text string) error {
	parsed, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return errors.New("must be a whole number of at most 15 digits")
	}
	*n = whole(parsed)
	return nil
}

// duration is a flag that is spelt as in a policy, where there are days.
type duration struct{ *time.Duration }

func (d duration) Type() string { return "duration" }

func (d duration) String() string { return span(d.Milliseconds()) }

func (d duration) Set(text string) (err error) {
	*d.Duration, err = policy.ParseDuration(text)
	if err == nil && *d.Duration <= 0 {
		return errors.New("must be more than zero")
	}
	return err
}

// expiry is the value of --expires.
type expiry struct{ at *timestamppb.Timestamp }

func (e *expiry) register(cmd *cobra.Command) {
	cmd.Flags().Var(e, "expires", "when it ends: after a time (12h, 30d), at the start of a date in UTC (2030-01-31), or at an RFC 3339 time")
}

func (e *expiry) String() string { return moment(e.at) }
func (e *expiry) Type() string   { return "when" }

func (e *expiry) Set(text string) (err error) {
	e.at, err = display.ParseExpiry(text, time.Now())
	return err
}

// open opens a file, or standard input for "-". It also returns what to call it.
func open(cmd *cobra.Command, path string) (io.ReadCloser, string, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), "stdin", nil
	}
	file, err := os.Open(path)
	return file, path, err
}
