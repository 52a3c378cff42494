package webhook

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/varco-limiter/varco/bucket/warning"
)

func secretOf(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 24)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type delivery struct {
	header http.Header
	body   []byte
}

func (d delivery) verifiedBy(secret string) error {
	return must(standard.NewWebhook(secret)).Verify(d.body, d.header)
}

// receiver answers with a status, and keeps what it gets. Its URL has secrets in it.
func receiver(t *testing.T, status int) (url string, got chan delivery) {
	got = make(chan delivery, 16)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got <- delivery{r.Header, must(io.ReadAll(r.Body))}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hunter2?token=hunter2", got
}

func sender(url, secrets string) *Sender { return must(New(url, must(ParseSecrets([]byte(secrets))))) }

// dayOld has waited for its receiver far longer than a signature lasts.
var dayOld = &warning.Event{
	ID: warning.ID{0xab}, Time: time.Date(2020, 1, 30, 18, 0, 0, 0, time.UTC), Region: "roma", Limit: "plan", Subject: "5f",
	Attributes: map[string]string{"tenant": "a\r\n\"b"}, Percent: 80, Used: 81, Capacity: 100,
	WindowStart: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), WindowEnd: time.Date(2020, 2, 1, 0, 0, 0, 0, time.UTC),
}

func TestTheStandardsOwnLibraryVerifiesAWarning(t *testing.T) {
	url, got := receiver(t, http.StatusNoContent)
	if err := sender(url, secretOf("a")).Send(t.Context(), dayOld); err != nil {
		t.Fatal(err)
	}
	d := <-got
	if err := d.verifiedBy(secretOf("a")); err != nil {
		t.Error(err)
	}
	if d.verifiedBy(secretOf("b")) == nil {
		t.Error("another secret verifies it too")
	}
	const id = "warn_ab000000000000000000000000000000"
	const want = `{"type":"usage.threshold","timestamp":"2020-01-30T18:00:00Z","data":{"id":"` + id + `","time":"2020-01-30T18:00:00Z",` +
		`"region":"roma","limit":"plan","subject":"5f","attributes":{"tenant":"a\r\n\"b"},"percent":80,"used":81,"capacity":100,` +
		`"window_start":"2020-01-01T00:00:00Z","window_end":"2020-02-01T00:00:00Z"}}`
	if string(d.body) != want || d.header.Get("Webhook-Id") != id || d.header.Get("Content-Type") != "application/json" {
		t.Errorf("it came as %v\n%s", d.header, d.body)
	}
}

func TestEachSecretOfAFileSigns(t *testing.T) {
	url, got := receiver(t, http.StatusOK)
	fromKeygen := strings.Repeat("0f", 32)
	s := sender(url, "\uFEFF# the old one\r\n "+secretOf("a")+" \r\n\r\n"+fromKeygen)
	first := must(s.SendSample(t.Context()))
	if d := <-got; d.verifiedBy(secretOf("a")) != nil || d.verifiedBy(fromKeygen) != nil || !strings.Contains(string(d.body), sampleType) {
		t.Errorf("it came as %v\n%s", d.header, d.body)
	}
	s.SetSecrets(must(ParseSecrets([]byte(fromKeygen))))
	second := must(s.SendSample(t.Context()))
	if d := <-got; d.verifiedBy(secretOf("a")) == nil || d.verifiedBy(fromKeygen) != nil || first.ID == second.ID {
		t.Errorf("after a rotation it came as %v", d.header)
	}
}

func TestOnlyA2xxIsADeliveryAndNoRedirectIsFollowed(t *testing.T) {
	for status, want := range map[int]string{302: "no redirect is followed", 307: "no redirect is followed", 410: "410 Gone", 503: "503 Service"} {
		url, got := receiver(t, status)
		err := sender(url, secretOf("a")).Send(t.Context(), dayOld)
		if err == nil || !strings.Contains(err.Error(), want) || len(got) != 1 {
			t.Errorf("%d gave %v, after %d requests", status, err, len(got))
		}
	}
}

func TestNoErrorQuotesTheURL(t *testing.T) {
	url, _ := receiver(t, http.StatusOK)
	late, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	failures := []error{
		sender(url, secretOf("a")).Send(late, dayOld),
		sender(strings.Replace(url, "http:", "https:", 1), secretOf("a")).Send(t.Context(), dayOld),
	}
	for _, bad := range []string{"example.com/hunter2", "ftp://example.com/hunter2", "https:///hunter2", "https://a b/hunter2"} {
		_, err := New(bad, Secrets{})
		failures = append(failures, err)
	}
	for i, err := range failures {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("failure %d is %v", i, err)
		}
	}
}

func TestBadSecrets(t *testing.T) {
	for content, want := range map[string]string{
		"# none\n":                            "it has no secret",
		secretOf("a") + "\nhunter2!":          "secret 2 is not base64",
		"whsec_hunter22":                      "has 6 bytes, and needs at least 24",
		strings.Repeat(secretOf("a")+"\n", 5): "over 4 secrets",
	} {
		if _, err := ParseSecrets([]byte(content)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}
