// Package geoip gives a check the country of its address, from a MaxMind database.
package geoip

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/cmd/varco/internal/watch"
)

// maxBytes is several times the largest database that MaxMind sells.
const maxBytes = 2 << 30

// DB is a database file. It is read into memory, because a mapped file that is
// overwritten in place would crash the process.
type DB struct {
	path    string
	file    *watch.File
	current atomic.Pointer[edition]
}

// edition is one version of the file.
type edition struct {
	reader *maxminddb.Reader
	// places spares decoding. It has at most one entry for each record of the file.
	mu     sync.RWMutex
	places map[uintptr]place
}

type place struct {
	Code string `maxminddb:"iso_code"`
	EU   bool   `maxminddb:"is_in_european_union"`
}

// Open reads the database at path.
func Open(path string) (*DB, error) {
	db := &DB{path: path, file: watch.New(path, maxBytes)}
	if err := db.load(db.file.Read()); err != nil {
		return nil, err
	}
	return db, nil
}

func (db *DB) load(content []byte, err error) error {
	if err != nil {
		return fmt.Errorf("cannot read the GeoIP database: %w", err)
	}
	reader, err := maxminddb.OpenBytes(content)
	if err != nil {
		return fmt.Errorf("%s is not a MaxMind database (an unpacked .mmdb file): %w", db.path, err)
	}
	db.current.Store(&edition{reader: reader, places: map[uintptr]place{}})
	return nil
}

// Watch takes up each new version of the file, until ctx ends.
func (db *DB) Watch(ctx context.Context, log *slog.Logger) {
	db.file.Watch(ctx, func(content []byte, err error) {
		if err := db.load(content, err); err != nil {
			log.Error("keeping the GeoIP database in use", "error", err)
			return
		}
		log.Info("reloaded the GeoIP database", "file", db.path)
	})
}

// Enrich appends country and eu, if the database knows the ip. A caller that sets
// one keeps its own; if its country is another, the database's eu is not about it.
func (db *DB) Enrich(attributes []bucket.Attribute) []bucket.Attribute {
	var ip, country string
	var hasCountry, hasEU bool
	for _, a := range attributes {
		switch a.Name {
		case "ip":
			ip = a.Value
		case "country":
			country, hasCountry = a.Value, true
		case "eu":
			hasEU = true
		}
	}
	if ip == "" || hasCountry && hasEU {
		return attributes
	}
	found := db.current.Load().locate(address(ip))
	if found.Code == "" || hasCountry && country != found.Code {
		return attributes
	}
	if !hasCountry {
		attributes = append(attributes, bucket.Attribute{Name: "country", Value: found.Code})
	}
	if !hasEU {
		attributes = append(attributes, bucket.Attribute{Name: "eu", Value: strconv.FormatBool(found.EU)})
	}
	return attributes
}

// address reads an ip attribute, which may have a port. It is invalid if ip is.
func address(ip string) netip.Addr {
	if inside, ok := strings.CutPrefix(ip, "["); ok {
		ip, _, _ = strings.Cut(inside, "]")
	} else if host, port, _ := strings.Cut(ip, ":"); !strings.Contains(port, ":") {
		ip = host
	}
	addr, _ := netip.ParseAddr(ip)
	if nat64.Contains(addr.WithZone("")) {
		whole := addr.As16()
		return netip.AddrFrom4([4]byte(whole[12:]))
	}
	return addr.Unmap()
}

// nat64 is the well-known prefix of RFC 6052. A database places only the IPv4 address within.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

func (e *edition) locate(addr netip.Addr) place {
	if !addr.IsValid() {
		return place{}
	}
	result := e.reader.Lookup(addr)
	if !result.Found() {
		return place{}
	}
	e.mu.RLock()
	found, ok := e.places[result.Offset()]
	e.mu.RUnlock()
	if ok {
		return found
	}
	var record struct {
		Country place `maxminddb:"country"`
	}
	if result.Decode(&record) != nil {
		record.Country = place{}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.places[result.Offset()] = record.Country
	return record.Country
}
