package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/rights"
)

//go:embed templates/*.html static
var files embed.FS

// A page is what a handler has to show.
type page struct {
	Template, Title string
	// Section is the entry of the menu that it is under.
	Section string
	// Code is the HTTP status, if that is not 200.
	Code int
	// Refresh is the address from which the script keeps the page's live parts fresh, if it has any.
	Refresh string
	Data    any
}

// A frame is a page with what surrounds it.
type frame struct {
	page
	// Status is nil until the visitor has been admitted.
	Status   *varcov1.StatusResponse
	Caller   access.Caller
	SignedIn bool
	Notice   string
	Example  string
	Now      time.Time
}

// ReadsOnly says that the visitor can change nothing here.
func (f frame) ReadsOnly() bool { return !f.Caller.Rights.Has(rights.Support) }

type menuEntry struct{ Name, Page, Icon string }

// Menu lists the sections.
func (frame) Menu() []menuEntry {
	return []menuEntry{
		{"Overview", "", "pulse"}, {"Subjects", "subject", "person"}, {"Limits", "limits", "gauge"},
		{"Policy", "policy", "file"}, {"Nodes", "nodes", "nodes"}, {"Changes", "changes", "clock"},
	}
}

// templates are parsed for the first visit, so that a node whose console nobody opens does not hold them.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/_*.html"))
	names, _ := fs.Glob(files, "templates/[a-z]*.html") // The pattern is valid.
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

var functions = template.FuncMap{
	"link": link, "static": staticAddress, "sentence": sentence, "explain": explain, "join": strings.Join,
	"split": strings.Split, "odd": func(n int) bool { return n%2 == 1 },
	"count": count, "amount": amount, "plural": plural, "perSecond": perSecond, "relative": relative, "exact": exact,
	"share": display.Share, "wait": wait, "effect": display.Effect, "role": display.Role,
	"level": display.Level, "versions": display.Versions, "behind": display.Behind, "lane": display.Lane,
}

func (v *visit) show(p page) error {
	f := frame{page: p, Status: v.status, Caller: v.caller, SignedIn: v.cookie(tokenCookie) != nil, Now: time.Now().UTC()}
	if v.status != nil {
		f.Notice, f.Example = v.takeNotice(), exampleOf(v.rules.CountedBy())
	}
	var html bytes.Buffer
	if err := templates()[p.Template].ExecuteTemplate(&html, "layout", f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(p.Code, http.StatusOK))
	_, err := v.w.Write(bytes.Map(visible, html.Bytes()))
	return err
}

// visible replaces what would reorder or hide the text around it, wherever on a page that comes from.
func visible(r rune) rune {
	if (r < ' ' || r > '~') && !unicode.IsSpace(r) && display.IsControl(r) {
		return unicode.ReplacementChar
	}
	return r
}

// staticVersion changes with the files, so that a browser may keep them for good.
var staticVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "static/*") // The pattern is valid, and the files are in the binary.
	for _, name := range names {
		content, _ := files.ReadFile(name)
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

func staticAddress(name string) string { return link("static/"+name, "v", staticVersion()) }

func serveStatic(w http.ResponseWriter, r *http.Request) {
	// During an upgrade a page of one version may ask a node of another, whose file must not be kept.
	if r.URL.Query().Get("v") == staticVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("name"))
}
