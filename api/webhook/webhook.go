// Package webhook delivers warnings to one URL, as Standard Webhooks (standardwebhooks.com).
//
// The URL is the operator's alone: no policy names one, and no redirect is followed. It may hold
// a secret, so no error has more of it than the host.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/varco-limiter/varco/bucket/warning"
)

// The types of message.
const (
	thresholdType = "usage.threshold"
	sampleType    = "usage.threshold.test"
)

// maxAnswerBytes is how much of an answer is read, only so that its connection can be used again.
const maxAnswerBytes = 64 << 10

// message is a body, in the shape that the specification recommends.
type message struct {
	Type      string         `json:"type"`
	Timestamp time.Time      `json:"timestamp"`
	Data      *warning.Event `json:"data"`
}

// Sender is a warning.Receiver. It is safe for concurrent use.
type Sender struct {
	url     string
	client  *http.Client
	secrets atomic.Pointer[Secrets]
}

// New returns a sender to an http or https URL. It connects to nothing yet.
func New(address string, secrets Secrets) (*Sender, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("it must be a whole http or https URL, such as https://billing.example.com/hooks/varco")
	}
	s := &Sender{url: u.String(), client: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	s.SetSecrets(secrets)
	return s, nil
}

// SetSecrets replaces those that messages are signed with.
func (s *Sender) SetSecrets(secrets Secrets) { s.secrets.Store(&secrets) }

// Send makes one attempt, and returns nil if the answer is a 2xx.
func (s *Sender) Send(ctx context.Context, e *warning.Event) error {
	return s.post(ctx, thresholdType, e)
}

func (s *Sender) post(ctx context.Context, kind string, e *warning.Event) error {
	request, err := s.request(ctx, kind, e)
	if err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the receiver did not answer in time")
	}
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxAnswerBytes)
	return judge(response.StatusCode)
}

func (s *Sender) request(ctx context.Context, kind string, e *warning.Event) (*http.Request, error) {
	body, err := json.Marshal(message{Type: kind, Timestamp: e.Time, Data: e})
	if err != nil {
		return nil, err
	}
	// Each attempt is signed anew, since a receiver refuses a signature that is minutes old.
	id, now := e.ID.String(), time.Now()
	signatures, err := s.secrets.Load().sign(id, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "varco")
	request.Header.Set(standard.HeaderWebhookID, id)
	request.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standard.HeaderWebhookSignature, signatures)
	return request, nil
}

// judge goes by the number alone: the rest of an answer is a stranger's text.
func judge(status int) error {
	answer := strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status)))
	switch status / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("the receiver answered %s, and no redirect is followed: give the URL that it leads to", answer)
	}
	return fmt.Errorf("the receiver answered %s", answer)
}
