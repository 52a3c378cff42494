package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

var usageSection = section{name: "usage", keys: []string{"keep"}}

// usage returns how long a limit's usage is kept, or zero.
func (p *parser) usage(f field) time.Duration {
	if !f.set() {
		return 0
	}
	if _, off := p.turnedOff(f); off {
		return 0
	}
	var fs fields
	faults := p.faults
	if f.Value.Kind != tree.Scalar {
		fs = p.fields(f, &usageSection)
	}
	if !fs["keep"].set() && p.faults == faults {
		p.fail(f.Line, "usage: say how long to keep it, as in usage: {keep: 400d}")
	}
	return p.duration(fs["keep"], bucket.MinKeepUsage, bucket.MaxKeepUsage, "a duration from 1d to 3660d, such as 400d")
}

// secretWords end the names of attributes that grant access: api_key, accessToken, X-Session.
var secretWords = []string{
	"auth", "authorization", "bearer", "cookie", "credential", "credentials", "jwt", "key", "passphrase", "passwd",
	"password", "secret", "session", "sessionid", "sid", "signature", "token",
}

var wordBreaks = strings.NewReplacer("_", "", "-", "", ".", "", ":", "")

// looksSecret goes by the end of a name, so key_id and token_name are what to count by instead.
func looksSecret(attribute string) bool {
	name := strings.ToLower(wordBreaks.Replace(attribute))
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.HasSuffix(name, word) })
}

// doubtReadableSecrets warns of a `per` that usage would store as it is, where other limits keep a hash.
func (p *parser) doubtReadableSecrets(s *selector, fs fields) {
	for _, a := range slices.Concat(s.per...) {
		if s.limit.KeepUsage > 0 && looksSecret(a.name) {
			p.warn(fs["per"].Line, "per: %s looks like a secret, and limit %q keeps its values readable, on disk, in backups and in exports; "+
				"count by something that grants no access, such as the tenant or the key's ID", a.name, s.limit.Name)
		}
	}
}

// shorterKeep holds even where the buckets start afresh, since usage goes by a limit's name.
var shorterKeep = "older usage is deleted for good in " + describeDuration(bucket.KeepUsageGrace) + ", unless the longer keep is back by then"

// usageStays ends the warning about a limit that is removed.
func usageStays(l *bucket.Limit) string {
	if l.KeepUsage == 0 {
		return ""
	}
	return "; its usage can still be exported under this name, for " + describeDuration(l.KeepUsage)
}

func usageSetting(l, before *bucket.Limit) setting {
	if l.KeepUsage == 0 {
		return setting{key: "usage", warning: "usage is no longer counted; what was counted stays for as long as it was to be kept"}
	}
	kept := setting{key: "usage", shown: "keep " + describeDuration(l.KeepUsage)}
	if l.KeepUsage < before.KeepUsage {
		kept.warning = shorterKeep
	}
	return kept
}
