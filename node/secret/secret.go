// Package secret closes a cluster with one shared secret.
//
// Two independent keys are derived from it: one encrypts gossip, and the other
// is the identity that both ends of a peer connection must prove. Whoever has
// the secret is a member; the nodes are not told apart, and none can be revoked
// but by changing the secret everywhere.
//
// To change it without a gap, a file may have several, one on each line. A node
// speaks with the first, and accepts them all.
package secret

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"slices"
	"strings"
	"time"
)

// size is the length in bytes of a secret and of each key derived from it.
const size = 32

// maxLines bounds the work for a stranger's packet, which tries each key.
const maxLines = 4

// What each key is for. Changing a label splits old nodes from new ones.
const (
	gossipLabel = "varco v1 gossip key"
	peerLabel   = "varco v1 peer identity"
	proofLabel  = "varco v1 peer proof"
	nameLabel   = "varco v1 fingerprint"
)

const redacted = "[secret]"

var errStranger = errors.New("the peer has another secret: give every node the same --secret-file")

// Secret is a cluster's shared secret. It comes from New or Parse, and shows
// itself only through Text.
type Secret struct {
	// A pointer, since fmt reads through unexported fields without calling
	// Format, but never through a pointer to a string. It has
	// every line's bytes in turn.
	raw *string
}

// New returns a random secret.
func New() Secret {
	raw := make([]byte, size)
	rand.Read(raw)
	return Secret{raw: new(string(raw))}
}

// Parse reads what Text wrote, whatever line ends, byte order mark or letter
// case an editor gave it. Its error never quotes the text.
func Parse(text []byte) (Secret, error) {
	lines := bytes.Fields(bytes.ReplaceAll(text, []byte("\uFEFF"), nil))
	if len(lines) == 0 {
		lines = append(lines, nil)
	}
	var all []string
	for _, digits := range lines {
		raw, err := hex.AppendDecode(nil, digits)
		if err != nil || len(raw) != size {
			return Secret{}, fmt.Errorf("a secret is a line of %d hexadecimal digits, as `varco keygen` writes it, and these %d bytes are not", 2*size, len(digits))
		}
		if !slices.Contains(all, string(raw)) {
			all = append(all, string(raw))
		}
	}
	if len(all) > maxLines {
		return Secret{}, fmt.Errorf("it has %d secrets, and may have at most %d", len(all), maxLines)
	}
	return Secret{raw: new(strings.Join(all, ""))}, nil
}

func (s Secret) lines() (all []string) {
	for rest := *s.raw; rest != ""; rest = rest[size:] {
		all = append(all, rest[:size])
	}
	return all
}

// Text returns the content of a secret file.
func (s Secret) Text() (text []byte) {
	for _, raw := range s.lines() {
		text = append(hex.AppendEncode(text, []byte(raw)), '\n')
	}
	return text
}

// Fingerprints names each line for a log, and gives nothing of it away.
func (s Secret) Fingerprints() (names []string) {
	for _, name := range s.derive(nameLabel) {
		names = append(names, hex.EncodeToString(name[:4]))
	}
	return names
}

// Format hides s from every verb of fmt.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue hides s from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// GossipKeys returns the AES-256 keys of gossip.
func (s Secret) GossipKeys() [][]byte { return s.derive(gossipLabel) }

// derive returns a key for each line.
func (s Secret) derive(label string) (keys [][]byte) {
	for _, raw := range s.lines() {
		key, err := hkdf.Key(sha256.New, []byte(raw), nil, label, size)
		if err != nil {
			panic(err) // only for lengths other than these
		}
		keys = append(keys, key)
	}
	return keys
}

// TLS returns the configuration for both ends of a peer connection: TLS 1.3, in
// which each proves that it has the secret. Host names and dates play no part,
// so neither a new address nor a bad clock shuts a node out.
func (s Secret) TLS() (*tls.Config, error) {
	var keys []ed25519.PrivateKey
	for _, seed := range s.derive(peerLabel) {
		keys = append(keys, ed25519.NewKeyFromSeed(seed))
	}
	private := keys[0]
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "varco peer"},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:     x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, fmt.Errorf("cannot derive the peer certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// The key is pinned in place of a chain. The handshake still checks the
		// peer's signature, so showing the certificate is not enough.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			for _, key := range keys {
				if len(state.PeerCertificates) > 0 && key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
					return nil
				}
			}
			return errStranger
		},
	}, nil
}
