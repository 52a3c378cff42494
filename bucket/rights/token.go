package rights

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unsafe"
)

// prefix starts every named token, so that a node can tell one that was revoked from a header that
// is meant for somebody else, and a secret scanner can find one that has leaked.
const prefix = "varco_"

// secretBytes is as long as a hash, so nobody can guess a token from its hash either.
const secretBytes = sha256.Size

// NewToken returns a named token's secret text.
func NewToken() string {
	secret := make([]byte, secretBytes)
	rand.Read(secret)
	return prefix + hex.EncodeToString(secret)
}

// LooksNamed reports whether a token has the form of those that NewToken returns.
func LooksNamed(token string) bool {
	return len(token) == len(prefix)+2*secretBytes && strings.HasPrefix(token, prefix)
}

// Hash stands for a token wherever one is kept or compared.
type Hash [sha256.Size]byte

// HashOf returns a token's hash. It allocates nothing.
func HashOf(token string) Hash {
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(token), len(token)))
}

// ID is enough of a hash to tell apart two tokens that have had the same name.
func (h Hash) ID() string { return hex.EncodeToString(h[:4]) }

// MarshalText returns h in hexadecimal.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText is the inverse of MarshalText.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return fmt.Errorf("a token's hash has %d digits, not %d", hex.EncodedLen(len(h)), len(text))
	}
	_, err := hex.Decode(h[:], text)
	return err
}
