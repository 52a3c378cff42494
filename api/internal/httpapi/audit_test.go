package httpapi_test

import (
	"slices"

	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

// onlyReads has the routes that change nothing, although the right to read is not enough for them.
var onlyReads = []string{"/v1/admin/token/list"}

// auditWatch notes which routes were seen to add an entry to the audit trail.
type auditWatch struct {
	d       *described
	audited map[string]bool
	newest  state.AuditPosition
}

func watchAudit(d *described) *auditWatch {
	w := &auditWatch{d: d, audited: map[string]bool{}}
	w.added()
	return w
}

// added returns the entries since it was last called.
func (w *auditWatch) added() []*state.AuditEntry {
	page, err := w.d.node.Audit(w.d.Context(), node.AuditQuery{Since: w.newest.At + 1})
	w.d.check(err)
	if len(page.Entries) > 0 {
		w.newest = page.Entries[0].Position()
	}
	return page.Entries
}

// after follows a call that succeeded.
func (w *auditWatch) after(path string) {
	w.d.Helper()
	if !slices.Contains(changingRoutes(), path) {
		return
	}
	entries := w.added()
	if len(entries) > 1 {
		w.d.Errorf("%s added %d entries", path, len(entries))
	}
	for _, e := range entries {
		w.audited[path] = true
		if e.Action == "" || e.By.Name != "(no token)" || e.By.From == "" || e.By.Node != "a" {
			w.d.Errorf("%s added %+v", path, e)
		}
	}
}

// end fails for each route that can change something, and never added an entry.
func (w *auditWatch) end() {
	for _, path := range changingRoutes() {
		if !w.audited[path] {
			w.d.Errorf("%s added no entry to the audit trail", path)
		}
	}
}

func changingRoutes() (paths []string) {
	for _, service := range catalog.Services {
		var names []string
		for _, m := range service.Methods {
			names = append(names, m.MethodName)
		}
		for _, m := range service.Streams {
			names = append(names, m.StreamName)
		}
		for _, name := range names {
			if m := catalog.Find(service, name); !m.Need().Any.Has(rights.Read) && !slices.Contains(onlyReads, m.Path()) {
				paths = append(paths, m.Path())
			}
		}
	}
	return paths
}
