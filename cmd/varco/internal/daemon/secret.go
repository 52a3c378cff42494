package daemon

import (
	"fmt"
	"strings"

	"github.com/varco-limiter/varco/cmd/varco/internal/watch"
	"github.com/varco-limiter/varco/node/secret"
)

const maxSecretBytes = 4096

// ReadSecret reads a --secret-file.
func ReadSecret(path string) (*secret.Secret, error) {
	content, err := watch.New(path, maxSecretBytes).Read()
	return parseSecret(path, content, err)
}

func parseSecret(path string, content []byte, err error) (*secret.Secret, error) {
	if err != nil {
		return nil, fmt.Errorf("cannot read the secret: %w", err)
	}
	s, err := secret.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &s, nil
}

func (d *Daemon) followSecret(path string) (*secret.Secret, error) {
	file := watch.New(path, maxSecretBytes)
	d.follow(file, func(content []byte, err error) {
		s, err := parseSecret(path, content, err)
		if err == nil {
			err = d.Node.SetSecret(*s)
		}
		if err != nil {
			d.log.Error("keeping the secret in force", "file", path, "error", err)
			return
		}
		d.log.Info("read the secret again", "file", path, "fingerprints", strings.Join(s.Fingerprints(), ","))
	})
	content, err := file.Read()
	return parseSecret(path, content, err)
}
