package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/cmd/varco/internal/geoip"
	"github.com/varco-limiter/varco/cmd/varco/internal/policyfile"
)

func policyCommand() *cobra.Command {
	return group("policy", "Validate, explain, apply and roll back policies",
		validateCommand(), explainCommand(), policyTestCommand(), schemaCommand(), importCommand(),
		diffCommand(), applyCommand(), showCommand(), historyCommand(), rollbackCommand(), partsCommand())
}

// readSource reads a policy file, or standard input for "-".
func readSource(cmd *cobra.Command, path string) (source []byte, name string, err error) {
	file, name, err := open(cmd, path)
	if err == nil {
		defer file.Close()
		source, err = io.ReadAll(io.LimitReader(file, policyfile.ReadBytes))
	}
	if err != nil {
		return nil, name, fmt.Errorf("cannot read the policy: %w", err)
	}
	return source, name, nil
}

// loadPolicy compiles a policy file, with the parts that partsFlag gives, and shows their warnings.
func loadPolicy(cmd *cobra.Command, path string) (*policy.Policy, error) {
	return readPolicy(cmd, path, showWarnings(cmd))
}

func validateCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "validate FILE",
		Short: "List a policy's mistakes, each with its line",
		Long:  "List a policy's mistakes and warnings, each with its line. Exit 1 if it has a mistake. It needs no cluster.",
		Example: `  varco policy validate policy.yaml
  varco policy validate --part payments payments.yaml
  varco policy validate policy.yaml --part payments=payments.yaml`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if output.json() {
				return validateAsJSON(cmd, args[0])
			}
			warnings := 0
			p, err := readPolicy(cmd, args[0], func(name string, file *policy.Policy) {
				warnings += len(file.Warnings)
				showWarnings(cmd)(name, file)
			})
			if err != nil {
				return err
			}
			for _, advice := range p.Advice {
				say(cmd.OutOrStdout(), "Advice for %s", advice)
			}
			say(cmd.OutOrStdout(), "The policy is valid: %s, %s.", plural(len(p.Limits), "limit"), plural(warnings, "warning"))
			return nil
		},
	}
	partsFlag(cmd)
	output.register(cmd)
	return cmd
}

func validateAsJSON(cmd *cobra.Command, path string) error {
	type problem struct {
		// File is left out where there is only one.
		File string `json:"file,omitempty"`
		Line int    `json:"line"`
		Text string `json:"text"`
	}
	list := func(file string, problems []policy.Problem) []problem {
		if !cmd.Flags().Changed("part") {
			file = ""
		}
		listed := []problem{}
		for _, p := range problems {
			listed = append(listed, problem{file, p.Line, p.Text})
		}
		return listed
	}
	mistakes, warnings, advice := []problem{}, []problem{}, []problem{}
	p, err := readPolicy(cmd, path, func(name string, file *policy.Policy) {
		warnings, advice = append(warnings, list(name, file.Warnings)...), append(advice, list(name, file.Advice)...)
	})
	if invalid, ok := errors.AsType[*policyfile.Error](err); ok {
		p, mistakes = &policy.Policy{}, list(invalid.Name, invalid.Problems)
	} else if err != nil {
		return err
	}
	report := struct {
		Valid    bool      `json:"valid"`
		Limits   int       `json:"limits"`
		Errors   []problem `json:"errors"`
		Warnings []problem `json:"warnings"`
		Advice   []problem `json:"advice"`
	}{err == nil, len(p.Limits), mistakes, warnings, advice}
	if err := printValue(cmd.OutOrStdout(), report); err != nil || report.Valid {
		return err
	}
	return exitCode(1)
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the policy's JSON Schema, for editors",
		Example: `  varco policy schema > policy.schema.json`,
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(policy.Schema())
			return err
		},
	}
}

// geoFlag is --geoip, for the commands that decide offline.
type geoFlag struct{ path string }

func (g *geoFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&g.path, "geoip", "", "a MaxMind database `file` that gives country and eu")
}

func (g *geoFlag) enricher() (func(*bucket.Check), error) {
	if g.path == "" {
		return func(*bucket.Check) {}, nil
	}
	db, err := geoip.Open(g.path)
	return func(c *bucket.Check) { c.Attributes = db.Enrich(c.Attributes) }, err
}

func explainCommand() *cobra.Command {
	var (
		use    usage
		geo    geoFlag
		output format
	)
	cmd := &cobra.Command{
		Use:     "explain FILE [NAME=VALUE...]",
		Short:   "Show which limits a request meets, and why the others do not apply",
		Example: `  varco policy explain policy.yaml ip=203.0.113.7 method=POST path=/login`,
		Args:    arguments(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := loadPolicy(cmd, args[0])
			if err != nil {
				return err
			}
			check, err := checkOf(args[1:], &use)
			if err != nil {
				return err
			}
			enrich, err := geo.enricher()
			if err != nil {
				return err
			}
			enrich(check)
			explanations, err := p.Explain(check)
			if err != nil {
				return err
			}
			for _, amount := range check.Units {
				if !slices.ContainsFunc(p.Limits, func(l *bucket.Limit) bool { return slices.Contains(l.UnitNames(), amount.Unit) }) {
					warnOfUnit(cmd.ErrOrStderr(), amount.Unit)
				}
			}
			return printExplanations(cmd.OutOrStdout(), explanations, output)
		},
	}
	partsFlag(cmd)
	use.register(cmd)
	geo.register(cmd)
	output.register(cmd)
	return cmd
}

func checkOf(args []string, use *usage) (*bucket.Check, error) {
	attributes, err := attributesOf(args)
	if err != nil {
		return nil, err
	}
	units, rates, err := use.read()
	if err != nil {
		return nil, err
	}
	c := &bucket.Check{Cost: bucket.Units(use.cost)}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: attributes[name]})
	}
	for _, unit := range slices.Sorted(maps.Keys(units)) {
		c.Units = append(c.Units, bucket.Amount{Unit: unit, Units: bucket.Units(units[unit])})
	}
	for _, limit := range slices.Sorted(maps.Keys(rates)) {
		carried, err := policy.ParseCallerRate(limit, rates[limit])
		if err != nil {
			return nil, fmt.Errorf("--rate %s: %w", limit, err)
		}
		c.Rates = append(c.Rates, carried)
	}
	return c, nil
}

func printExplanations(w io.Writer, explanations []policy.Explanation, output format) error {
	type entry struct {
		Name    string `json:"name"`
		Line    int    `json:"line"`
		Met     bool   `json:"met"`
		Variant string `json:"variant,omitempty"`
		Text    string `json:"text"`
	}
	entries := make([]entry, len(explanations))
	var t table
	t.row("LIMIT", "LINE", "MET", "WHY")
	for i, e := range explanations {
		entries[i] = entry{Name: e.Limit.Name, Line: e.Line, Met: e.Met, Text: e.Text}
		if e.Met {
			entries[i].Variant = e.Draw.Rule.Variant
		}
		t.row(e.Limit.Name, e.Line, yesNo(e.Met), e.Text)
	}
	if output.json() {
		return printValue(w, map[string][]entry{"limits": entries})
	}
	t.print(w)
	return nil
}
