// Package envoy says what Envoy's rate limit descriptors mean to a policy, and
// turns the files of envoyproxy/ratelimit into a policy that means the same.
//
// A descriptor is one check. It has each entry twice: under its own key, for
// policies that people write, and under its position as key=value, for imported
// ones. That second form is never empty, normalised or a network, and it keeps
// the order and a repeated key, so a match on it can be exact.
package envoy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// MaxEntries is how many entries a descriptor may have. Each makes two
// attributes, and a check has room for some more.
const MaxEntries = 24

// Hits is the unit in which a check carries a descriptor's hits, beside its cost.
const Hits = "hits"

// The attributes that are not an entry's own. Subjects are hashed from them, so
// neither they nor the spelling of their values can change.
const (
	domainName   = "domain"
	reserved     = "envoy."
	depthName    = reserved + "depth"
	overrideName = reserved + "override"
)

var positionNames = func() (names [MaxEntries]string) {
	for i := range names {
		names[i] = reserved + strconv.Itoa(i+1)
	}
	return names
}()

// Entry is one key and value of a descriptor.
type Entry struct{ Key, Value string }

// Descriptor is one of the things that Envoy asks about in a request.
type Descriptor struct {
	Entries []Entry
	// Override is the rate that the route carries, if its period is not zero.
	Override bucket.Rate
}

// keyEscapes leave a key without the sign that ends it, and without a star.
var keyEscapes = strings.NewReplacer("%", "%25", "=", "%3D", "*", "%2A")

func (e Entry) String() string { return keyEscapes.Replace(e.Key) + "=" + e.Value }

// Attributes returns the attributes of d, which has at most MaxEntries. They are
// valid whatever the end user put in its values: an error would let them through.
func (d *Descriptor) Attributes(domain string) []bucket.Attribute {
	attributes := make([]bucket.Attribute, 0, 2*len(d.Entries)+6)
	add := func(name, value string) {
		if !slices.ContainsFunc(attributes, func(a bucket.Attribute) bool { return a.Name == name }) {
			attributes = append(attributes, bucket.Attribute{Name: name, Value: bounded(name, value)})
		}
	}
	add(domainName, domain)
	add(depthName, strconv.Itoa(len(d.Entries)))
	for i, e := range d.Entries {
		add(positionNames[i], e.String())
		if e.Key != "" && len(e.Key) <= bucket.MaxNameBytes && !strings.HasPrefix(e.Key, reserved) {
			add(e.Key, e.Value)
		}
	}
	if i := slices.IndexFunc(d.Entries, func(e Entry) bool { return e.Key == "remote_address" }); i >= 0 {
		add("ip", d.Entries[i].Value)
	}
	if d.Override.Period != 0 {
		whole := strconv.AppendInt(nil, d.Override.Period.Milliseconds(), 10)
		for _, e := range d.Entries {
			whole = strconv.AppendQuote(append(whole, ' '), e.String())
		}
		add(overrideName, string(whole))
	}
	return attributes
}

// bounded puts a hash in place of the middle of a value that is too long. So it
// keeps its own bucket, and fits the patterns that its two ends fit.
func bounded(name, value string) string {
	if name == "path" {
		return policy.FitPath(value)
	}
	if len(value) <= bucket.MaxValueBytes {
		return value
	}
	const end = bucket.MaxValueBytes/2 - sha256.Size
	return fmt.Sprintf("%s%x%s", value[:end], sha256.Sum256([]byte(value)), value[len(value)-end:])
}
