package console

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

type policyPage struct {
	Part  string
	Parts []*varcov1.PolicyPart
	// Main says that the token may read the main policy.
	Main    bool
	History []revisionRow
	// Shown is nil if there is none. Previous is the one that Changes are from, if it is kept.
	Shown, Previous *varcov1.Revision
	InForce         bool
	Changes         []policy.Change
	Lines           []sourceLine
}

type revisionRow struct {
	*varcov1.Revision
	Link           string
	Shown, InForce bool
}

func (c *console) policy(v *visit) error {
	listed, err := v.admin.PolicyHistory(v.ctx, &varcov1.PolicyHistoryRequest{ListParts: true})
	if err != nil {
		return err
	}
	p := &policyPage{Part: v.field("part"), Parts: listed.Parts, Main: !v.caller.Confined()}
	if !p.Main && p.Part == "" && len(p.Parts) > 0 {
		p.Part = p.Parts[0].Name
	}
	if p.Main || p.Part != "" {
		if err := p.read(v, &c.compiled); err != nil {
			return err
		}
	}
	return v.show(page{Template: "policy", Title: "Policy", Section: "Policy", Data: p})
}

func (p *policyPage) read(v *visit, compiled *compiledPolicies) error {
	history, err := v.admin.PolicyHistory(v.ctx, &varcov1.PolicyHistoryRequest{Part: p.Part})
	if len(history.GetRevisions()) == 0 {
		if errors.Is(err, node.ErrNoPolicy) {
			return nil
		}
		return err
	}
	number, _ := strconv.ParseUint(v.field("revision"), 10, 64) // Anything else is the one in force.
	got, err := v.admin.GetPolicy(v.ctx, &varcov1.GetPolicyRequest{Part: p.Part, Revision: number, Region: v.field("region")})
	if err != nil {
		return err
	}
	p.Shown = got.Revision
	p.list(history.Revisions)
	shown, err := compiled.of(p.Part, got.Source)
	if err != nil {
		return err
	}
	var previous *policy.Policy
	if p.Previous != nil {
		was, err := v.admin.GetPolicy(v.ctx, &varcov1.GetPolicyRequest{Part: p.Part, Revision: p.Previous.Number})
		if err != nil {
			return err
		}
		previous, err = compiled.of(p.Part, was.Source)
		if err != nil {
			return err
		}
		p.Changes = policy.Diff(previous, shown)
	}
	conceal := policy.Concealer(nil, previous, shown)
	for i := range p.Changes {
		p.Changes[i].Text = strings.ReplaceAll(conceal.Replace(p.Changes[i].Text), " -> ", " → ")
	}
	p.Lines = linesOf(conceal.Replace(string(got.Source)))
	return nil
}

// list takes the revisions newest first.
func (p *policyPage) list(revisions []*varcov1.Revision) {
	inForce := slices.IndexFunc(revisions, func(r *varcov1.Revision) bool { return !r.Overruled })
	for i, r := range revisions {
		row := revisionRow{Revision: r, InForce: i == inForce, Shown: r.Number == p.Shown.Number && r.Region == p.Shown.Region}
		row.Link = link("policy", "part", p.Part, "revision", strconv.FormatUint(r.Number, 10), "region", r.Region)
		p.History, p.InForce = append(p.History, row), p.InForce || row.Shown && row.InForce
		if p.Previous == nil && r.Number < p.Shown.Number && !r.Overruled {
			p.Previous = r
		}
	}
}

// compiledPolicies keeps the revisions that were last shown, since a large one takes long to compile.
type compiledPolicies struct {
	mu   sync.Mutex
	kept map[[sha256.Size]byte]*policy.Policy
}

const keptPolicies = 4

func (c *compiledPolicies) of(part string, source []byte) (p *policy.Policy, err error) {
	key := sha256.Sum256(append([]byte(part+"\n"), source...))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept[key] != nil {
		return c.kept[key], nil
	}
	if part == "" {
		p, err = policy.Parse(source)
	} else {
		p, err = policy.ParsePart(part, source)
	}
	if err != nil {
		// Its secrets cannot be found, so neither its text nor the mistakes that quote it are shown.
		return nil, errUnreadable
	}
	if c.kept == nil || len(c.kept) >= keptPolicies {
		c.kept = map[[sha256.Size]byte]*policy.Policy{}
	}
	c.kept[key] = p
	return p, nil
}

var errUnreadable = &refusal{http.StatusConflict, "this node's version cannot compile that revision or the one before it: `varco policy show` prints them"}

// A sourceLine is a line of YAML, cut up for its colours.
type sourceLine struct {
	Number                     int
	Indent, Key, Rest, Comment string
}

var yamlLine = regexp.MustCompile(`(?s)^(\s*(?:- +)?)([\w.]+:)?((?:[^"]|"[^"]*")*?)(\s+#.*)?$`)

func linesOf(source string) (lines []sourceLine) {
	for text := range strings.Lines(source) {
		text = strings.TrimRight(text, "\r\n")
		line := sourceLine{Number: len(lines) + 1, Rest: text}
		if strings.HasPrefix(strings.TrimSpace(text), "#") {
			line.Rest, line.Comment = "", text
		} else if m := yamlLine.FindStringSubmatch(text); m != nil {
			line.Indent, line.Key, line.Rest, line.Comment = m[1], m[2], m[3], m[4]
		}
		lines = append(lines, line)
	}
	return lines
}

type tryPage struct {
	Who        who
	Form       map[string]string
	Tried      bool
	Problem    error
	Met, Unmet []policy.Explanation
}

// try is `varco policy explain` against the policy in force. It takes nothing from any bucket.
func try(v *visit) error {
	w, err := v.whoInAddress()
	if err != nil {
		return err
	}
	p := tryPage{Who: w, Form: v.fields("cost", "units"), Tried: w.Given()}
	if p.Tried {
		var all []policy.Explanation
		all, p.Problem = v.explain(w)
		for _, e := range all {
			if e.Met {
				p.Met = append(p.Met, e)
			} else {
				p.Unmet = append(p.Unmet, e)
			}
		}
	}
	return v.show(page{Template: "try", Title: "Try a request", Section: "Policy", Data: p})
}

func (v *visit) explain(w who) ([]policy.Explanation, error) {
	cost, err := strconv.ParseInt(cmp.Or(v.field("cost"), "1"), 10, 64)
	if err != nil {
		return nil, bucket.Invalid("cost", "must be a whole number")
	}
	typed, err := readPairs("units", v.field("units"), "tokens=1200", nil)
	if err != nil {
		return nil, err
	}
	var units []bucket.Amount
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		n, err := strconv.ParseInt(typed[name], 10, 64)
		if err != nil {
			return nil, bucket.Invalid("units", "%s must be a whole number", name)
		}
		units = append(units, bucket.Amount{Unit: name, Units: bucket.Units(n)})
	}
	return v.rules.Explain(w.attributes, bucket.Units(cost), units)
}
