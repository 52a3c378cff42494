package policy

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Masked stands for a value that may be a secret.
const Masked = "****"

// A secret shows its last few characters, if it has so many that they give nothing away.
const hintBytes, leastHinted = 4, 20

// plainWords make up the names of the attributes that are no secret. Any other may be one:
// a policy can call an API key what it likes.
var plainWords = []string{
	"account", "addr", "address", "agent", "app", "client", "country", "customer", "domain", "email", "endpoint", "eu",
	"group", "host", "id", "ip", "method", "model", "name", "org", "organization", "path", "plan", "project", "region",
	"remote", "route", "service", "team", "tenant", "tier", "user", "username", "workspace",
}

func isPlain(attribute string) bool {
	for word := range strings.FieldsFuncSeq(attribute, func(r rune) bool { return r == '_' || r == '-' || r == '.' }) {
		if !slices.ContainsFunc(plainWords, func(plain string) bool { return strings.EqualFold(plain, word) }) {
			return false
		}
	}
	// A bare ID may be a session's.
	return !strings.EqualFold(attribute, "id")
}

// Mask returns what may be shown of an attribute's value, and whether Masked goes before
// that. It does not allocate.
func Mask(name, value string) (shown string, masked bool) {
	switch {
	case isPlain(name):
		return value, false
	case len(value) < leastHinted:
		return "", true
	}
	shown = value[len(value)-hintBytes:]
	for shown != "" && !utf8.RuneStart(shown[0]) {
		shown = shown[1:]
	}
	return shown, true
}
