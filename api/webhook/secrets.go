package webhook

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	secretPrefix = "whsec_"
	// minKeyBytes is the least that the specification allows.
	minKeyBytes = 24
	maxSecrets  = 4
	howToMake   = "make one with 'varco keygen FILE', or copy the receiver's, which starts with " + secretPrefix
)

// Secrets sign a message once each, so a receiver can move from one to the next without a gap.
type Secrets struct{ signers []*standard.Webhook }

// ParseSecrets reads one secret from each line that is not empty or a # comment. A secret is base64,
// with or without whsec_ before it, just as the receivers' libraries take it. No error quotes one.
func ParseSecrets(content []byte) (s Secrets, _ error) {
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		text := strings.TrimSpace(line)
		if text == "" || text[0] == '#' {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, secretPrefix))
		switch nth := len(s.signers) + 1; {
		case err != nil:
			return Secrets{}, fmt.Errorf("secret %d is not base64: %s", nth, howToMake)
		case len(key) < minKeyBytes:
			return Secrets{}, fmt.Errorf("secret %d has %d bytes, and needs at least %d: %s", nth, len(key), minKeyBytes, howToMake)
		case nth > maxSecrets:
			return Secrets{}, fmt.Errorf("it has over %d secrets", maxSecrets)
		}
		signer, err := standard.NewWebhookRaw(key)
		if err != nil {
			return Secrets{}, err
		}
		s.signers = append(s.signers, signer)
	}
	if s.signers == nil {
		return Secrets{}, errors.New("it has no secret: " + howToMake)
	}
	return s, nil
}

func (s *Secrets) sign(id string, at time.Time, body []byte) (string, error) {
	var signatures []string
	for _, signer := range s.signers {
		signature, err := signer.Sign(id, at, body)
		if err != nil {
			return "", err
		}
		signatures = append(signatures, signature)
	}
	return strings.Join(signatures, " "), nil
}
