package identify

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxKeys bounds the work for a token without a key ID, which tries them all.
	maxKeys = 100
	// minSecretBytes is what RFC 7518 asks of HS256.
	minSecretBytes = 32
)

// A keySet is one version of a source. It never changes.
type keySet struct {
	find  jwt.Keyfunc
	count int
	hash  digest
}

var (
	pemStart       = []byte("-----BEGIN ")
	errTooManyKeys = fmt.Errorf("it has more than %d keys", maxKeys)
)

// decode never quotes content in its errors, which go to the log.
func (s source) decode(content []byte) (*keySet, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	switch {
	case err != nil:
		return nil, err
	case s.secret:
		return decodeSecret(text)
	case s.file != "" && bytes.Contains(text, pemStart):
		return decodePEM(text)
	}
	return decodeJWKS(text)
}

// nameless is for keys without IDs, so a token's own is ignored.
func nameless(keys ...jwt.VerificationKey) *keySet {
	return &keySet{count: len(keys), find: func(*jwt.Token) (any, error) { return jwt.VerificationKeySet{Keys: keys}, nil }}
}

func decodeSecret(text []byte) (*keySet, error) {
	secret := bytes.TrimRight(text, "\r\n")
	switch {
	case bytes.Contains(secret, pemStart), bytes.Contains(secret, []byte(`"kty"`)):
		return nil, errors.New("it holds a key, but the HS algorithms need a shared secret")
	case len(secret) < minSecretBytes:
		return nil, fmt.Errorf("the secret has %d bytes; the least is %d", len(secret), minSecretBytes)
	}
	return nameless(secret), nil
}

func decodePEM(text []byte) (*keySet, error) {
	var keys []jwt.VerificationKey
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		key, err := publicKey(block)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", len(keys)+1, err)
		}
		keys = append(keys, key)
	}
	switch {
	case len(keys) != bytes.Count(text, pemStart):
		return nil, errors.New("a PEM block is incomplete or malformed")
	case len(keys) > maxKeys:
		return nil, errTooManyKeys
	}
	return nameless(keys...), nil
}

func publicKey(block *pem.Block) (jwt.VerificationKey, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("expected a PUBLIC KEY or a CERTIFICATE, found %.40q", block.Type)
}

// decodeJWKS passes over the keys that it cannot use, as RFC 7517 asks. Symmetric
// keys are among them. An empty set is valid, and revokes every key.
func decodeJWKS(text []byte) (*keySet, error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(text, &set) != nil || set.Keys == nil {
		return nil, errors.New(`expected a JWKS, which is a JSON object with a list of "keys"; a key file may also be PEM`)
	}
	if len(set.Keys) > maxKeys {
		return nil, errTooManyKeys
	}
	var usable []jwkset.JWK
	for _, raw := range set.Keys {
		// Decoding checks the key itself. The rest of the validation is of metadata.
		key, err := jwkset.NewJWKFromRawJSON(raw, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && verifies(key.Marshal()) {
			usable = append(usable, key)
		}
	}
	return &keySet{count: len(usable), find: func(t *jwt.Token) (any, error) { return keysFor(t, usable) }}, nil
}

// verifies reports whether a key's owner lets it be used to verify signatures.
func verifies(key jwkset.JWKMarshal) bool {
	return key.USE != jwkset.UseEnc && (len(key.KEYOPS) == 0 || slices.Contains(key.KEYOPS, jwkset.KeyOpsVerify))
}

// keysFor returns the keys that may have signed a token. RFC 7517 lets keys of different types share
// an ID, so that can be several. A token without an ID may be of any key.
func keysFor(t *jwt.Token, keys []jwkset.JWK) (found jwt.VerificationKeySet, _ error) {
	id, named := t.Header[jwkset.HeaderKID]
	known := false
	for _, key := range keys {
		described := key.Marshal()
		if named && id != described.KID {
			continue
		}
		known = true
		if described.ALG == "" || described.ALG.String() == t.Method.Alg() {
			found.Keys = append(found.Keys, key.Key())
		}
	}
	switch {
	case !known:
		return found, jwkset.ErrKeyNotFound
	case len(found.Keys) == 0:
		return found, errors.New("its key is for another algorithm")
	}
	return found, nil
}
