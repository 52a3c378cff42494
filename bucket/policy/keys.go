package policy

import (
	"slices"
	"strconv"
	"strings"
)

// A section is one kind of map in a policy.
type section struct {
	name string
	keys []string
}

var (
	ruleKeys = []string{"name", "match", "except", "rate", "burst", "max", "cost", "starts_on", "status", "message", "adaptive", "prices", "weight", "priority"}

	policySection = section{name: "a policy", keys: []string{"version", "regions", "limits", "parts", "fallback", "identify", "forward_auth"}}
	limitSection  = section{"a limit", slices.Concat(ruleKeys, []string{
		"per", "algorithm", "variants", "timezone", "schedule", "unit", "currency",
		"shadow", "hidden", "charge", "caller_rate", "on_partition", "allowance", "replaces", "home", "reputation", "usage", "notify", "ban", "fair",
	})}
	variantSection  = section{"a variant", slices.Concat(ruleKeys, []string{"share"})}
	scalingSection  = section{name: "a schedule entry", keys: []string{"during", "scale"}}
	duringSection   = section{name: "during", keys: []string{"days", "hours", "from", "until"}}
	fallbackSection = section{name: "fallback", keys: []string{"for", "per_ip"}}

	sections = []*section{
		&limitSection, &variantSection, &scalingSection, &duringSection, &fallbackSection, &policySection,
		&identifySection, &jwtSection, &forwardAuthSection, &adaptiveSection, &reputationSection, &declarationSection, &usageSection, &banSection, &fairSection,
	}
)

// otherWords has what people write who know another limiter.
var otherWords = map[string]string{
	"key": "per", "by": "per", "limit": "rate", "window": "rate", "period": "rate", "capacity": "burst",
	"type": "algorithm", "tz": "timezone", "zone": "timezone", "rules": "limits", "when": "match",
	"exclude": "except", "dry_run": "shadow", "shadow_mode": "shadow", "to": "until",
}

// refuse says why key has no place in s, and what was probably meant.
func (s *section) refuse(key string) string {
	text := "unknown key " + quote(key) + " in " + s.name + "; "
	if key == "unlimited" {
		return text + "write rate: unlimited"
	}
	near := otherWords[key]
	if !slices.Contains(s.keys, near) {
		for _, other := range sections {
			if slices.Contains(other.keys, key) {
				return text + "it belongs in " + other.name
			}
		}
		near = nearest(key, s.keys)
	}
	switch {
	case near != "":
		return text + "did you mean " + quote(near) + "?"
	case strings.Contains(key, ":"):
		return text + "a colon needs a space after it"
	case key != "" && strings.Trim(key, digits) == "", strings.Contains(key, " "):
		return text + "inside { }, a comma ends a value unless the value is in quotes"
	}
	return text + "expected " + oneOf(s.keys)
}

// nearest returns the word that s is most likely a misspelling of, if any.
func nearest(s string, words []string) (best string) {
	least := 2 + min(len(s)/5, 2)
	for _, word := range words {
		if max(len(s)-len(word), len(word)-len(s)) >= least {
			continue
		}
		if d := distance(strings.ToLower(s), strings.ToLower(word)); d < least {
			best, least = word, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps from a to b.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, last, row = last, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(last[j], last[j+1], row[j]) + 1
			if a[i] == b[j] {
				row[j+1] = last[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

func oneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// quote makes a user's text short and safe to print.
func quote(s string) string {
	const most = 80
	if len(s) > most {
		s = strings.ToValidUTF8(s[:most], "") + "..."
	}
	return strconv.Quote(s)
}
