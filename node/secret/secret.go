// Package secret closes a cluster with one shared secret.
//
// Two independent keys are derived from it: one encrypts gossip, and the other
// is the identity that both ends of a peer connection must prove. Whoever has
// the secret is a member; the nodes are not told apart, and none can be revoked
// but by changing the secret everywhere.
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
	"time"
)

// size is the length in bytes of a secret and of each key derived from it.
const size = 32

// What each key is for. Changing a label splits old nodes from new ones.
const (
	gossipLabel = "varco v1 gossip key"
	peerLabel   = "varco v1 peer identity"
)

const redacted = "[secret]"

var errStranger = errors.New("the peer has another secret: give every node the same --secret-file")

// Secret is a cluster's shared secret. It comes from New or Parse, and shows
// itself only through Text.
type Secret struct {
	// A pointer, since fmt reads through unexported fields without calling
	// Format, but never through a pointer to a string.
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
	digits := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	raw, err := hex.AppendDecode(nil, digits)
	if err != nil || len(raw) != size {
		return Secret{}, fmt.Errorf("a secret is %d hexadecimal digits, as `varco keygen` writes them, and these %d bytes are not", 2*size, len(digits))
	}
	return Secret{raw: new(string(raw))}, nil
}

// Text returns the content of a secret file.
func (s Secret) Text() []byte { return append(hex.AppendEncode(nil, []byte(*s.raw)), '\n') }

// Format hides s from every verb of fmt.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue hides s from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// GossipKey returns the AES-256 key of gossip.
func (s Secret) GossipKey() []byte { return s.derive(gossipLabel) }

func (s Secret) derive(label string) []byte {
	key, err := hkdf.Key(sha256.New, []byte(*s.raw), nil, label, size)
	if err != nil {
		panic(err) // only for lengths other than these
	}
	return key
}

// TLS returns the configuration for both ends of a peer connection: TLS 1.3, in
// which each proves that it has the secret. Host names and dates play no part,
// so neither a new address nor a bad clock shuts a node out.
func (s Secret) TLS() (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(s.derive(peerLabel))
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "varco peer"},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:     x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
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
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errStranger
			}
			return nil
		},
	}, nil
}
