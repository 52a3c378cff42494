package identify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/time/rate"

	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	maxSourceBytes = 1 << 20
	fetchTimeout   = 5 * time.Second
)

// A source is where keys come from: a URL or a file.
type source struct {
	url, file string
	secret    bool
}

func sourceOf(j *policy.JWT) source { return source{j.JWKSURL, j.KeyFile, j.SharedSecret()} }

// A keyring has the latest keys of one source. It fetches for itself, because
// keyfunc's own client makes the request that brings an unknown key ID wait.
type keyring struct {
	source    source
	keys      atomic.Pointer[keySet] // nil while there are none
	since     time.Time
	tried     atomic.Bool
	refreshes chan struct{}
	stop      context.CancelFunc
}

func newKeyring(s source, stop context.CancelFunc) *keyring {
	return &keyring{source: s, since: time.Now(), refreshes: make(chan struct{}, 1), stop: stop}
}

// requestRefresh asks for an early fetch, since the keys may have been rotated.
func (k *keyring) requestRefresh() {
	select {
	case k.refreshes <- struct{}{}:
	default:
	}
}

// keep loads the keys again and again, until ctx ends.
func (k *keyring) keep(ctx context.Context, p pace, log *slog.Logger) {
	log = log.With("from", cmp.Or(k.source.url, k.source.file))
	every := p.refresh
	if k.source.file != "" {
		every = p.reread
	}
	failures := rate.Sometimes{Interval: time.Minute}
	retries := backoff.ExponentialBackOff{InitialInterval: p.retry, Multiplier: 2, MaxInterval: p.backoff}
	for lastGood := time.Now(); ; {
		err := k.load(ctx, log)
		k.tried.Store(true)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			lastGood = time.Now()
			retries.Reset()
			soonest := min(p.gap, every)
			wait(ctx, soonest, nil)
			wait(ctx, every-soonest, k.refreshes)
			continue
		}
		if time.Since(lastGood) > p.keep {
			k.keys.Store(nil)
		}
		failures.Do(func() {
			meanwhile := "the last good keys serve"
			if k.keys.Load() == nil {
				meanwhile = "every token is anonymous"
			}
			log.Warn("cannot load the keys that verify tokens", "error", err, "meanwhile", meanwhile)
		})
		wait(ctx, min(retries.NextBackOff(), every), nil)
	}
}

func wait(ctx context.Context, d time.Duration, sooner <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	case <-sooner:
	}
}

// load leaves an unchanged set in place, and with it the tokens that it verified.
func (k *keyring) load(ctx context.Context, log *slog.Logger) error {
	content, err := k.source.read(ctx)
	if err != nil {
		return err
	}
	hash := sha256.Sum256(content)
	if old := k.keys.Load(); old != nil && old.hash == hash {
		return nil
	}
	keys, err := k.source.decode(content)
	if err != nil {
		return err
	}
	keys.hash = hash
	k.keys.Store(keys)
	log.Info("loaded the keys that verify tokens", "keys", keys.count)
	return nil
}

// fetcher follows no redirect, so keys come from where the policy says and over
// the scheme that it says.
var fetcher = &http.Client{
	Timeout:       fetchTimeout,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (s source) read(ctx context.Context) ([]byte, error) {
	if s.file != "" {
		// Opening a pipe could block for ever.
		if info, err := os.Stat(s.file); err == nil && !info.Mode().IsRegular() {
			return nil, errors.New("it is not a regular file")
		}
		file, err := os.Open(s.file)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return readBounded(file)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	response, err := fetcher.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return readBounded(response.Body)
}

func readBounded(r io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxSourceBytes+1))
	if len(content) > maxSourceBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxSourceBytes>>20)
	}
	return content, err
}
