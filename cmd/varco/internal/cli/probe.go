package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/cmd/varco/internal/probe"
)

const (
	exitMissed      = exitCode(1)
	exitProbeFailed = 2
	// closeTimeout is for closing a probe, which is done even if --timeout has run out.
	closeTimeout = 5 * time.Second
)

type probeFlags struct {
	method  string
	headers []string
}

func probeCommand() *cobra.Command {
	var f probeFlags
	cmd := remoteCommand(2*time.Minute, &cobra.Command{
		Use:   "probe URL",
		Short: "Prove that a gateway limits a URL",
		Long: fmt.Sprintf(`Send a few marked requests through your own gateway, and report what the nodes saw of each.

It sends at most %d, one at a time and only to the URL's host: the request as given, three with
forged X-Forwarded headers, and other spellings of its path. They have no body. They are real
requests, so they reach your application and count against their limits.

Exit 0 if each was limited as the first was, 1 on a miss, and 2 on an error.`, probe.MaxRequests),
		Example: `  varco probe https://example.com/login --method POST
  varco probe https://api.example.com/v1/orders --header 'X-Api-Key: k1'`,
		Args: arguments(1, 1),
	}, f.run)
	cmd.Flags().StringVarP(&f.method, "method", "X", http.MethodGet, "the requests' `method`")
	cmd.Flags().StringArrayVarP(&f.headers, "header", "H", nil, "a header for every request, as `'NAME: VALUE'`; may be repeated")
	return cmd
}

func (f *probeFlags) target(rawURL string) (probe.Target, error) {
	t := probe.Target{Method: strings.ToUpper(f.method), Header: http.Header{}}
	if !httpguts.ValidHeaderFieldName(t.Method) { // A method is a token, as a header's name is.
		return t, fmt.Errorf("--method %q: give one such as GET or POST", f.method)
	}
	for _, line := range f.headers {
		name, value, found := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return t, errors.New("--header: give each as 'NAME: VALUE', on one line")
		}
		t.Header.Add(name, value)
	}
	var err error
	t.URL, err = probe.ParseURL(rawURL)
	return t, err
}

// probeReport is what --output json prints.
type probeReport struct {
	Misses    int            `json:"misses"`
	Requests  []probe.Result `json:"requests"`
	Unwatched []string       `json:"unwatched,omitempty"`
	Untested  []string       `json:"untested,omitempty"`
}

func (f *probeFlags) run(ctx context.Context, r *remote, args []string) error {
	target, err := f.target(args[0])
	if err != nil {
		return err
	}
	opened, err := varcov1.NewProbesClient(r.conn).OpenProbe(ctx, &varcov1.OpenProbeRequest{})
	if err != nil {
		return err
	}
	sent, unsent := probe.Send(ctx, target, opened.Mark)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	seen, err := varcov1.NewProbesClient(r.conn).CloseProbe(ctx, &varcov1.CloseProbeRequest{Mark: opened.Mark})
	if err := cmp.Or(unsent, err); err != nil {
		return err
	}

	report := probeReport{Requests: probe.Judge(target.Method, sent, seen.Sightings), Unwatched: seen.Unwatched}
	report.Untested = probe.Untested(report.Requests)
	for _, result := range report.Requests {
		report.Misses += len(result.Misses)
	}
	if r.output.json() {
		err = printValue(r.out, report)
	} else {
		report.print(r.out, target)
	}
	if err == nil && report.Misses > 0 {
		return exitMissed
	}
	return err
}

func (p *probeReport) print(w io.Writer, target probe.Target) {
	given := p.Requests[0]
	say(w, "Sent %s: %s %s", plural(len(p.Requests), "request"), target.Method, target.URL)
	if given.Reached {
		say(w, "Node %s was told: %s", given.Node, attributesApartFrom(given.Attributes, nil))
	}
	fmt.Fprintln(w)
	var t table
	t.row("REQUEST", "RESULT", "STATUS", "REACHED VARCO", "LIMITS MET", "OTHER ATTRIBUTES")
	for _, r := range p.Requests {
		result, status, limits := "ok", "none", []string{}
		switch {
		case len(r.Misses) > 0:
			result = "MISS"
		case !given.Reached:
			result = "-"
		}
		if r.Status != 0 {
			status = strconv.Itoa(r.Status)
		}
		for _, met := range r.Limits {
			limits = append(limits, met.String())
		}
		t.row(r.Request, result, status, yesNo(r.Reached), cmp.Or(strings.Join(limits, ", "), "-"), attributesApartFrom(r.Attributes, given.Attributes))
	}
	t.print(w)
	fmt.Fprintln(w)
	for _, r := range p.Requests {
		for _, miss := range r.Misses {
			say(w, "MISS, %s: %s.", r.Request, miss)
		}
		for _, note := range r.Notes {
			say(w, "Note, %s: %s.", r.Request, note)
		}
	}
	if len(p.Unwatched) > 0 {
		say(w, "Note: a request that went to %s was not seen, for want of an answer from there.", strings.Join(p.Unwatched, " or "))
	}
	if p.Misses == 0 {
		say(w, "No miss.")
	}
	for _, untested := range p.Untested {
		say(w, "Note: %s.", untested)
	}
}

// attributesApartFrom spells out the attributes that differ from some others.
func attributesApartFrom(attributes, others map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if value := attributes[name]; value != others[name] {
			pairs = append(pairs, name+"="+value)
		}
	}
	return strings.Join(pairs, " ")
}
