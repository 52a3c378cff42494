package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"unsafe"
)

// Header carries a token where Authorization is taken, as it is in forward-auth by
// the end user's own.
const Header = "Varco-Token"

// Bearer returns the token of an Authorization header, or "" for any other scheme.
func Bearer(authorization string) string {
	if scheme, token, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// A digest stands for a token, so that comparing two takes the same time whatever
// their lengths.
type digest [sha256.Size]byte

func digestOf(token string) digest {
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(token), len(token)))
}

// tokens are all equally good, so that one can replace another without a gap.
type tokens []digest

func newTokens(all []string) *tokens {
	if len(all) == 0 {
		return nil
	}
	t := new(tokens)
	for _, token := range all {
		if token != "" { // which is what a request without one has
			*t = append(*t, digestOf(token))
		}
	}
	return t
}

func (t *tokens) has(d *digest) bool {
	if t == nil {
		return false
	}
	found := 0
	for i := range *t {
		found |= subtle.ConstantTimeCompare((*t)[i][:], d[:])
	}
	return found == 1
}
