package access

import (
	"crypto/subtle"
	"strings"

	"github.com/varco-limiter/varco/bucket/rights"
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

// tokens are a file's. All are equally good, so that one can replace another without a gap. They are
// compared as hashes, which takes the same time whatever their lengths.
type tokens []rights.Hash

func newTokens(all []string) *tokens {
	if len(all) == 0 {
		return nil
	}
	t := new(tokens)
	for _, token := range all {
		if token != "" { // which is what a request without one has
			*t = append(*t, rights.HashOf(token))
		}
	}
	return t
}

func (t *tokens) has(d *rights.Hash) bool {
	if t == nil {
		return false
	}
	found := 0
	for i := range *t {
		found |= subtle.ConstantTimeCompare((*t)[i][:], d[:])
	}
	return found == 1
}
