package style_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub drops these from a heading to make its anchor.
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

var repository = os.DirFS("../..")

// markdownPages returns each page without its blocks of code, by its path in the repository.
func markdownPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || entry.Name() == "node_modules" || name == "dist") {
			return fs.SkipDir
		}
		if path.Ext(name) != ".md" {
			return nil
		}
		text, err := fs.ReadFile(repository, name)
		pages[name] = fencedCode.ReplaceAllString(string(text), "")
		return err
	})
	if err != nil || pages["README.md"] == "" {
		t.Fatalf("found no README: %v", err)
	}
	return pages
}

type target struct{ path, anchor string }

// linksOf returns where a page's links lead, if that is in the repository.
func linksOf(name, page string) (targets []target) {
	for _, found := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(page, ""), -1) {
		file, anchor, _ := strings.Cut(found[1], "#")
		switch {
		case file == "":
			targets = append(targets, target{name, anchor})
		case !strings.Contains(file, ":"):
			targets = append(targets, target{path.Join(path.Dir(name), file), anchor})
		}
	}
	return targets
}

func anchorsOf(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, found := range heading.FindAllStringSubmatch(page, -1) {
		first := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-")
		anchor := first
		for n := 1; anchors[anchor]; n++ {
			anchor = first + "-" + strconv.Itoa(n)
		}
		anchors[anchor] = true
	}
	return anchors
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := markdownPages(t)
	anchors := map[string]map[string]bool{}
	for name, page := range pages {
		anchors[name] = anchorsOf(page)
	}
	for name, page := range pages {
		for _, to := range linksOf(name, page) {
			if _, err := fs.Stat(repository, to.path); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, to.path)
			} else if to.anchor != "" && !anchors[to.path][to.anchor] {
				t.Errorf("%s links to %s#%s, which is no heading", name, to.path, to.anchor)
			}
		}
	}
}

func TestTheIndexAndTheREADMEListEveryPage(t *testing.T) {
	pages := markdownPages(t)
	for _, index := range []string{"README.md", "docs/README.md"} {
		listed := map[string]bool{index: true}
		for _, to := range linksOf(index, pages[index]) {
			listed[to.path] = true
		}
		for name := range pages {
			if path.Dir(name) == "docs" && !listed[name] {
				t.Errorf("%s does not link to %s", index, name)
			}
		}
	}
}

func TestTheArchitectureNamesEveryPackage(t *testing.T) {
	tables, _, _ := strings.Cut(markdownPages(t)["docs/architecture.md"], "## The path of a check")
	for _, folder := range []string{"api", "bucket", "consensus", "node", "ring", "cmd/varco"} {
		for _, pattern := range []string{"/*/*.go", "/internal/*/*.go"} {
			files, err := fs.Glob(repository, folder+pattern)
			if err != nil {
				t.Fatal(err)
			}
			for _, file := range files {
				if name := path.Base(path.Dir(file)); !strings.Contains(tables, "`"+name+"`") {
					t.Fatalf("the tables of docs/architecture.md do not name %s", path.Dir(file))
				}
			}
		}
	}
}
