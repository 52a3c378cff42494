package gateways

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// An edition says which files a gateway gets. Only nginx and Caddy have other than the current ones.
type edition int

const (
	// current is what deploy/ has.
	current edition = iota
	// released is what the first release had.
	released
	// upgraded is a site written from the released sample, with the current snippets.
	upgraded
)

// A site is all that a gateway's configuration is made from.
type site struct {
	scenario
	edition edition
	// dir is for the gateway's files. It has the site's documents in www.
	dir string
	// listen is for clients, and second is free for any other listener that the sample has.
	listen, second string
	nodes          []string
	app, fastCGI   string
}

// main returns the file of a sample that users make their own.
func (s site) main(t *testing.T, path string) string {
	if s.edition == current {
		return shipped(t, path)
	}
	return string(must(os.ReadFile(filepath.Join("testdata", "released", path))))
}

// snippet returns a file of a sample that users include.
func (s site) snippet(t *testing.T, path string) string {
	if s.edition == upgraded {
		return shipped(t, path)
	}
	return s.main(t, path)
}

// withNodes replaces the three nodes of a sample.
func (s site) withNodes(t *testing.T, text string) string {
	for i, node := range s.nodes {
		text = replace(t, text, fmt.Sprintf("127.0.0.1%d:8429", i+1), node)
	}
	return text
}

// fill puts in the application and the documents.
func (s site) fill(text string) string {
	return strings.NewReplacer(
		"127.0.0.1:3000", s.app, "{{app}}", s.app, "{{fastcgi}}", s.fastCGI, "{{root}}", filepath.Join(s.dir, "www"),
	).Replace(text)
}

func shipped(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(proc.Root(t), "deploy", path))))
}

// replace fails if the shipped file no longer has the text.
func replace(t *testing.T, text, old, with string) string {
	t.Helper()
	if strings.Count(text, old) != 1 {
		t.Fatalf("expected one %q in:\n%s", old, text)
	}
	return strings.Replace(text, old, with, 1)
}

// span returns the text from the first start to the next end, with both.
func span(t *testing.T, text, start, end string) string {
	t.Helper()
	_, rest, _ := strings.Cut(text, start)
	inside, _, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("expected %q and then %q in:\n%s", start, end, text)
	}
	return start + inside + end
}

// write makes the directory too, and returns the file's path.
func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	err := os.MkdirAll(dir, 0o700)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, name)
	proc.WriteFile(t, path, text)
	return path
}
