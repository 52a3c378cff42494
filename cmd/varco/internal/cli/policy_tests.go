package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/cmd/varco/internal/policyfile"
)

func policyTestCommand() *cobra.Command {
	var (
		geo    geoFlag
		output format
	)
	cmd := &cobra.Command{
		Use:   "test POLICY TESTS",
		Short: "Run a file of timed checks against a policy, and show what differed",
		Long: `Decide a YAML file of timed checks on their own clock, with the code that a node uses, and
compare each decision with the expected one. Exit 1 if any differs. It needs no cluster.

  tests:
    - name: five sign-ins a minute
      attributes: {ip: 203.0.113.7, method: POST, path: /login}
      checks:
        - {times: 5, expect: allowed}
        - {expect: denied, denied_by: login, retry_after: 12s}
        - {after: 12s, expect: allowed, remaining: {login: 0}}`,
		Example: `  varco policy test policy.yaml policy.test.yaml`,
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "-" && args[1] == "-" {
				return errors.New("only one of the policy and its tests can come from standard input")
			}
			p, err := loadPolicy(cmd, args[0])
			if err != nil {
				return err
			}
			suite, name, err := loadSuite(cmd, p, args[1])
			if err != nil {
				return err
			}
			enrich, err := geo.enricher()
			if err != nil {
				return err
			}
			return reportTests(cmd.OutOrStdout(), output, name, replay.RunTests(p, suite, enrich))
		},
	}
	partsFlag(cmd)
	geo.register(cmd)
	output.register(cmd)
	return cmd
}

func loadSuite(cmd *cobra.Command, p *policy.Policy, path string) (_ policy.Suite, name string, _ error) {
	file, name, err := open(cmd, path)
	var source []byte
	if err == nil {
		defer file.Close()
		source, err = io.ReadAll(io.LimitReader(file, policyfile.ReadBytes))
	}
	if err != nil {
		return nil, name, fmt.Errorf("cannot read the tests: %w", err)
	}
	suite, err := policy.ParseSuite(p, source)
	problems, invalid := errors.AsType[policy.Problems](err)
	if !invalid {
		return suite, name, err
	}
	lines := []string{name + " is not a valid file of tests:"}
	for _, problem := range problems {
		lines = append(lines, policyfile.Place(name, problem)+": "+problem.Text)
	}
	return nil, name, errors.New(strings.Join(lines, "\n"))
}

// reportTests returns an error if any test failed.
func reportTests(w io.Writer, output format, file string, results []replay.TestResult) error {
	var calls, failed int
	for _, r := range results {
		calls += r.Calls
		if r.Failure != nil {
			failed++
		}
		if !output.json() {
			printTestResult(w, file, r)
		}
	}
	if output.json() {
		if err := printValue(w, map[string][]replay.TestResult{"tests": results}); err != nil {
			return err
		}
	} else if failed == 0 {
		say(w, "%s passed, with %s.", plural(len(results), "test"), plural(calls, "call"))
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, plural(len(results), "test"))
	}
	return nil
}

func printTestResult(w io.Writer, file string, r replay.TestResult) {
	f := r.Failure
	if f == nil {
		say(w, "ok    %s", r.Name)
		return
	}
	say(w, "FAIL  %s", r.Name)
	call := "the call"
	if f.Times > 1 {
		call = fmt.Sprintf("call %d of %d", f.Call, f.Times)
	}
	say(w, "      %s:%d: %s, at %s, was %s", file, f.Line, call, f.At.Format(time.RFC3339Nano), f.Decided)
	for _, d := range f.Differences {
		say(w, "        %s: want %s, got %s", d.Key, d.Want, d.Got)
	}
}
