package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/cmd/varco/internal/credential"
	"github.com/varco-limiter/varco/cmd/varco/internal/watch"
)

// weakToken is the length under which a token could be guessed over a network.
const weakToken = 16

// AccessFiles say who may use the HTTP and gRPC ports. Each is optional, and is read
// again when it changes. A change that cannot be read leaves the last good one in force.
type AccessFiles struct {
	AdminToken, APIToken string
	credential.TLSFiles
}

func (d *Daemon) readAccess(o *server.Options) (err error) {
	files := d.cfg.Access
	o.AdminTokens, err = d.followTokens("--admin-token-file", files.AdminToken, (*server.Server).SetAdminTokens)
	if err != nil {
		return err
	}
	o.APITokens, err = d.followTokens("--api-token-file", files.APIToken, (*server.Server).SetAPITokens)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(o.APITokens, func(t string) bool { return slices.Contains(o.AdminTokens, t) }) {
		d.log.Warn("the API token is also the admin token, so every caller can administer the region")
	}
	o.TLS, err = d.followTLS(files.TLSFiles)
	return err
}

func (d *Daemon) followTokens(flag, path string, replace func(*server.Server, []string)) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	parse := func(content []byte, err error) (tokens []string, _ error) {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		tokens, err = credential.ParseTokens(content)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", flag, path, err)
		}
		if slices.ContainsFunc(tokens, func(t string) bool { return len(t) < weakToken }) {
			d.log.Warn("a token is short enough to guess: make one with 'varco keygen FILE'", "file", path)
		}
		return tokens, nil
	}
	file := watch.New(path, credential.MaxFileBytes)
	d.follow(file, func(content []byte, err error) {
		tokens, err := parse(content, err)
		if err != nil {
			d.log.Error("keeping the tokens in force", "error", err)
			return
		}
		replace(d.api, tokens)
		d.log.Info("read the tokens again", "file", path, "tokens", len(tokens))
	})
	return parse(file.Read())
}

func (d *Daemon) followTLS(files credential.TLSFiles) (*tls.Config, error) {
	switch {
	case files == credential.TLSFiles{}:
		return nil, nil
	case files.Cert == "" && files.Key == "":
		return nil, errors.New("--tls-ca asks clients for certificates, which needs TLS: add --tls-cert and --tls-key")
	}
	var (
		loading sync.Mutex
		current atomic.Pointer[tls.Config]
	)
	load := func() error {
		loading.Lock()
		defer loading.Unlock()
		c, err := files.Server()
		if err != nil {
			return err
		}
		// A resumed session would outlive a change of certificate or of authorities.
		c.SessionTicketsDisabled = true
		current.Store(c)
		leaf, log, message := c.Certificates[0].Leaf, d.log.Info, "read the TLS certificate"
		if time.Now().After(leaf.NotAfter) {
			log, message = d.log.Warn, "the TLS certificate has expired"
		}
		log(message, "file", files.Cert, "subject", leaf.Subject.String(), "expires", leaf.NotAfter)
		return nil
	}
	for _, path := range slices.Compact([]string{files.Cert, files.Key, files.CA}) {
		if path == "" {
			continue
		}
		// A certificate and its key change one after the other. Each change reads all
		// the files, so the second makes the pair whole.
		file := watch.New(path, 0)
		_, _ = file.Read()
		d.follow(file, func([]byte, error) {
			if err := load(); err != nil {
				d.log.Error("keeping the TLS certificate in force", "error", err)
			}
		})
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil },
	}, load()
}

func (d *Daemon) follow(file *watch.File, changed func([]byte, error)) {
	d.watches = append(d.watches, func(ctx context.Context) { file.Watch(ctx, changed) })
}

// describeAccess tells of what an operator might not expect.
func (d *Daemon) describeAccess() {
	files, exposed := d.cfg.Access, !d.cfg.Node.Bind.IsLoopback()
	if files.AdminToken == "" && (exposed || files.APIToken != "") {
		d.log.Warn("administration is closed on this node, 'varco status' included: it has no --admin-token-file")
	}
	if exposed && files.APIToken == "" && files.CA == "" {
		d.log.Info("whoever reaches the HTTP or gRPC port can spend any subject's quota: --api-token-file closes them")
	}
	if exposed && files.Cert == "" && files.AdminToken+files.APIToken != "" {
		d.log.Info("tokens cross the network in plain text: --tls-cert and --tls-key encrypt them")
	}
}
