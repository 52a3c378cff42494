package geoip

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/cmd/varco/internal/geoip/geoiptest"
)

func write(t *testing.T, path string, content []byte) string {
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func italy(t *testing.T) *DB {
	db, err := Open(write(t, filepath.Join(t.TempDir(), "geo.mmdb"), geoiptest.Database("IT", true)))
	if err != nil {
		t.Fatal(err)
	}
	return db
}

// added returns what db adds to attributes written as "a=b c=d".
func added(db *DB, given string) string {
	var attributes []bucket.Attribute
	for pair := range strings.FieldsSeq(given) {
		name, value, _ := strings.Cut(pair, "=")
		attributes = append(attributes, bucket.Attribute{Name: name, Value: value})
	}
	return fmt.Sprint(db.Enrich(attributes)[len(attributes):])
}

func TestEnrich(t *testing.T) {
	db := italy(t)
	const both = "[{country IT} {eu true}]"
	for given, want := range map[string]string{
		"ip=203.0.113.7":                  both,
		"ip=203.0.113.7:443":              both,
		"ip=::ffff:203.0.113.7":           both,
		"ip=[::ffff:203.0.113.7]:80":      both,
		"ip=203.0.113.7 eu=false":         "[{country IT}]",
		"ip=203.0.113.7 country=IT":       "[{eu true}]",
		"ip=203.0.113.7 country=US":       "[]",
		"ip=64:ff9b::203.0.113.7":         both,
		"ip=[64:ff9b::cb00:7107%eth0]:80": both,
		"ip=64:ff9b::1:cb00:7107":         "[]",
		"ip=10.0.0.1":                     "[]",
		"ip=2001:db8::1":                  "[]",
		"ip=unknown":                      "[]",
		"user=ada":                        "[]",
	} {
		if got := added(db, given); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestEnrichAllocatesNothing(t *testing.T) {
	db, attributes := italy(t), append(make([]bucket.Attribute, 0, 3), bucket.Attribute{Name: "ip", Value: "203.0.113.7:443"})
	if n := testing.AllocsPerRun(100, func() { db.Enrich(attributes) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWatchTakesAGoodFileAndKeepsItOverABadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := italy(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go db.Watch(ctx, slog.New(slog.DiscardHandler))
		for _, content := range [][]byte{geoiptest.Database("NO", false), []byte("<html>Not found</html>")} {
			if err := os.Rename(write(t, db.path+".tmp", content), db.path); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			if got := added(db, "ip=203.0.113.7"); got != "[{country NO} {eu false}]" {
				t.Errorf("got %s", got)
			}
		}
	})
}
