package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/admin"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/rights"
)

// A visit is one request for a page.
type visit struct {
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	line  *line
	admin varcov1.AdminClient

	// These are set by enter.
	caller access.Caller
	rules  *admin.Rules
	status *varcov1.StatusResponse
}

func newVisit(ctx context.Context, b *backend, w http.ResponseWriter, r *http.Request) *visit {
	v := &visit{ctx: ctx, w: w, r: r}
	v.line = &line{backend: b, sender: access.CallerOf(ctx), token: string(v.cookie(tokenCookie)), host: r.Host}
	v.admin = varcov1.NewAdminClient(v.line)
	return v
}

// enter admits the visitor, and reads what every page shows.
func (v *visit) enter() error {
	admitted, err := v.line.admit(v.ctx, toRead)
	if err != nil {
		return err
	}
	v.caller, v.rules = access.CallerOf(admitted), v.line.backend.service.Rules(admitted)
	v.status, err = v.admin.Status(v.ctx, &varcov1.StatusRequest{})
	return err
}

// supports says whether to offer changes. The gate decides whether they are made.
func (v *visit) supports() bool { return v.caller.Rights.Has(rights.Support) }

// field returns a value of the form or the query. It is a copy, since the server reuses a request's bytes.
func (v *visit) field(name string) string {
	return strings.Clone(strings.TrimSpace(v.r.Form.Get(name)))
}

// fields returns some values by their names.
func (v *visit) fields(names ...string) map[string]string {
	values := map[string]string{}
	for _, name := range names {
		values[name] = v.field(name)
	}
	return values
}

func (v *visit) redirect(address string) error {
	v.w.Header().Set("Location", address)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// here returns the address of this page with one parameter changed.
func (v *visit) here(name, value string) string {
	query := v.r.URL.Query()
	query.Set(name, value)
	return address(strings.TrimPrefix(v.r.URL.Path, root), query)
}

// address returns that of a page, without the parameters that are empty.
func address(page string, query url.Values) string {
	for name := range query {
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	return strings.TrimSuffix(root+page+"?"+query.Encode(), "?")
}

// link is address for names and values in turn.
func link(page string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return address(page, query)
}

// problemOf returns an error as the API would.
func problemOf(err error) render.Problem {
	if own, ok := errors.AsType[*refusal](err); ok {
		return render.Problem{Status: own.status, Detail: own.reason}
	}
	return render.ProblemOf(err)
}

// fail shows an error in place of a page.
func (v *visit) fail(err error) {
	problem := problemOf(err)
	if problem.Status == http.StatusUnauthorized {
		v.turnAway(err)
		return
	}
	titles := map[int]string{
		http.StatusBadRequest: "That cannot be read", http.StatusForbidden: "Not allowed", http.StatusNotFound: "Not found",
		http.StatusServiceUnavailable: "Not available just now",
	}
	title, known := titles[problem.Status]
	if !known {
		title = "That did not work"
	}
	if err := v.show(page{Template: "error", Title: title, Code: problem.Status, Data: err}); err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
	}
}

// A pager says which part of a long list a page shows.
type pager struct {
	First, Last, Total int
	Previous, Next     string
}

// paged returns the items of the page that the visit asks for.
func paged[T any](v *visit, all []T, size int) ([]T, pager) {
	number, _ := strconv.Atoi(v.field("page")) // Anything else is the first.
	number = max(min(number, (len(all)+size-1)/size), 1)
	p := pager{First: (number-1)*size + 1, Last: min(number*size, len(all)), Total: len(all)}
	if number > 1 {
		p.Previous = v.here("page", strconv.Itoa(number-1))
	}
	if p.Last < len(all) {
		p.Next = v.here("page", strconv.Itoa(number+1))
	}
	return all[p.First-1 : p.Last], p
}
