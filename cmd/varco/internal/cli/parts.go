package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/cmd/varco/internal/policyfile"
)

// partFlag is --part for the commands that work on the main policy or on one part.
func partFlag(cmd *cobra.Command) *partName {
	part := new(partName)
	cmd.Flags().Var(part, "part", "work on the part of this `name`, and not on the main policy")
	return part
}

// partName refuses an empty name, or a variable that is not set would aim a part's file at the main policy.
type partName string

func (n *partName) String() string { return string(*n) }
func (n *partName) Type() string   { return "name" }

func (n *partName) Set(name string) error {
	*n = partName(name)
	return policy.CheckPartName(name)
}

// partsFlag is --part for the commands that need no cluster. loadPolicy reads it.
func partsFlag(cmd *cobra.Command) {
	cmd.Flags().StringArray("part", nil, "add a part to the policy, as `NAME=FILE`; with a name alone, the policy's file is that part by itself")
}

// readPolicy compiles a policy file, and the parts that partsFlag gives. Its mistakes are a *policyfile.Error.
// It calls seen with each file's name and what that means, and for a part again with the warnings that need the main policy.
func readPolicy(cmd *cobra.Command, path string, seen func(name string, p *policy.Policy)) (*policy.Policy, error) {
	given, _ := cmd.Flags().GetStringArray("part") // A command without the flag has no parts.
	if len(given) == 1 && !strings.Contains(given[0], "=") {
		if err := policy.CheckPartName(given[0]); err != nil {
			return nil, err
		}
		file, err := readFile(cmd, given[0], path, seen)
		return file.Policy, err
	}
	main, err := readFile(cmd, "", path, seen)
	if err != nil {
		return nil, err
	}
	var parts []policyfile.File
	for _, pair := range given {
		name, path, paired := strings.Cut(pair, "=")
		switch {
		case !paired:
			return nil, fmt.Errorf("--part %s: beside other parts, give each as NAME=FILE", pair)
		case main.Declares(name) == nil:
			return nil, fmt.Errorf("--part %s: %s declares no part named %q", pair, main.Name, name)
		case slices.ContainsFunc(parts, func(f policyfile.File) bool { return f.Part == name }):
			return nil, fmt.Errorf("--part %s is given twice", name)
		}
		part, err := readFile(cmd, name, path, seen)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	whole, err := main.Compose(parts)
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		seen(part.Name, &policy.Policy{Warnings: whole.OutsidePart(part.Part)})
	}
	return whole, nil
}

// readFile compiles the file of a part, or with no name of a main policy.
func readFile(cmd *cobra.Command, part, path string, seen func(name string, p *policy.Policy)) (policyfile.File, error) {
	source, name, err := readSource(cmd, path)
	if err != nil {
		return policyfile.File{}, err
	}
	p, err := policyfile.ParsePart(part, name, source)
	if err == nil {
		seen(name, p)
	}
	return policyfile.File{Name: name, Policy: p}, err
}

// showWarnings is a seen for readPolicy.
func showWarnings(cmd *cobra.Command) func(string, *policy.Policy) {
	return func(name string, p *policy.Policy) {
		for _, w := range p.Warnings {
			say(cmd.ErrOrStderr(), "%s: warning: %s", policyfile.Place(name, w), w.Text)
		}
	}
}

// parts returns those that the caller may read.
func (r *remote) parts(ctx context.Context) ([]*varcov1.PolicyPart, error) {
	listed, err := r.admin.PolicyHistory(ctx, &varcov1.PolicyHistoryRequest{ListParts: true})
	return listed.GetParts(), err
}

// warnOfConflicts says how a part does not fit the main policy, or with no name how any does not. The change
// has been made by then, so a caller who may not read gets no warning, and no error.
func (r *remote) warnOfConflicts(ctx context.Context, part string) {
	listed, _ := r.admin.PolicyHistory(ctx, &varcov1.PolicyHistoryRequest{Part: part, ListParts: true})
	for _, p := range listed.GetParts() {
		for _, conflict := range p.Conflicts {
			say(r.errOut, "warning: %s", conflict)
		}
	}
}

// knowsPart makes sure that the node knows of parts. An older one would ignore the part's name, and work on
// the main policy.
func (r *remote) knowsPart(ctx context.Context, part string) error {
	if part == "" {
		return nil
	}
	listed, err := r.admin.PolicyHistory(ctx, &varcov1.PolicyHistoryRequest{Part: part, ListParts: true})
	if err == nil && len(listed.Parts) == 0 {
		return errors.New("the node runs a version of Varco without parts: upgrade it")
	}
	if refusedWith(err, codes.PermissionDenied) {
		return nil // Only a node that knows of parts has such tokens, and the call itself may be allowed.
	}
	return err
}

// wholeInForce returns the cluster's policy with the parts that the caller may read, and the sum of their
// revisions' numbers. A caller who may not read the main policy gets those parts under one that has no limits.
func (r *remote) wholeInForce(ctx context.Context) (whole *policy.Policy, revisions uint64, _ error) {
	main, denied := r.inForce(ctx, "")
	if denied != nil && !refusedWith(denied, codes.PermissionDenied) {
		return nil, 0, denied
	}
	listed, err := r.parts(ctx)
	if err != nil {
		return nil, 0, err
	}
	var parts []*policy.Policy
	var declarations []string
	revisions = main.revision
	for _, p := range listed {
		if !p.Declared || p.Revision == nil {
			continue
		}
		part, err := r.inForce(ctx, p.Name)
		if err != nil {
			return nil, 0, err
		}
		if part.Policy != nil {
			parts, revisions = append(parts, part.Policy), revisions+part.revision
			declarations = append(declarations, fmt.Sprintf("%q: {match: {}, share: 1%%}", p.Name))
		}
	}
	if denied != nil && parts != nil {
		main.Policy, denied = policy.Parse([]byte("limits: []\nparts: {" + strings.Join(declarations, ", ") + "}"))
	}
	if main.Policy == nil {
		return nil, 0, denied
	}
	whole, _ = main.With(parts...)
	return whole, revisions, nil
}

func partsCommand() *cobra.Command {
	return remoteCommand(defaultTimeout, &cobra.Command{
		Use:     "parts",
		Short:   "List the parts of the policy",
		Example: `  varco policy parts`,
		Args:    arguments(0, 0),
	}, func(ctx context.Context, r *remote, _ []string) error {
		listed, err := r.admin.PolicyHistory(ctx, &varcov1.PolicyHistoryRequest{ListParts: true})
		if err != nil {
			return err
		}
		if len(listed.Parts) == 0 && r.confined(ctx) {
			return r.print(listed, func(w io.Writer) {
				say(w, "This token covers no part. One with --limits sees a part only if it covers all of its limits, as 'payments.*' does.")
			})
		}
		return r.print(listed, func(w io.Writer) { printParts(w, listed.Parts) })
	})
}

// confined reports whether a caller who may read is confined to some limits. Only such a one is refused the main policy.
func (r *remote) confined(ctx context.Context) bool {
	_, err := r.admin.PolicyHistory(ctx, &varcov1.PolicyHistoryRequest{})
	return refusedWith(err, codes.PermissionDenied)
}

func printParts(w io.Writer, parts []*varcov1.PolicyPart) {
	if len(parts) == 0 {
		say(w, "No parts: the main policy declares them, as in parts: {payments: {match: {service: payments}}}.")
		return
	}
	var t table
	t.row("PART", "REVISION", "APPLIED", "LIMITS", "SHARE", "MATCH")
	for _, p := range parts {
		revision, applied, share, match := "none", "", "", "(dropped by the main policy)"
		if p.Revision != nil {
			revision, applied = fmt.Sprint(p.Revision.Number), moment(p.Revision.AppliedAt)
		}
		if p.Declared {
			share, match = fmt.Sprint(p.Share, "%"), p.Match
		}
		t.row(p.Name, revision, applied, p.Limits, share, match)
	}
	t.print(w)
	for _, p := range parts {
		for _, conflict := range p.Conflicts {
			say(w, "Conflict: %s.", conflict)
		}
	}
}
