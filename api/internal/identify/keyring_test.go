package identify

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestRotation(t *testing.T) {
	p := newProvider(t, edKey.jwk("old"))
	r := p.rig(quick, "")
	old := edKey.sign("old", nil)
	r.expect("the old key", old, ada)

	p.publish(ecKey.jwk("new"))
	r.await("a new key ID to bring a fetch", ecKey.sign("new", nil), ada)
	r.expect("a remembered token whose key is gone", old, anonymous)

	p.publish(rsaKey.jwk("new"))
	r.await("a new key under the same ID", rsaKey.sign("new", nil), ada)
}

func TestAWithdrawnKeyEndsWithoutAnyTokenAsking(t *testing.T) {
	often := quick
	often.refresh = time.Millisecond
	p := newProvider(t, edKey.jwk("one"))
	r := p.rig(often, "")
	token := edKey.sign("one", nil)
	r.expect("at first", token, ada)
	p.publish()
	r.await("the key to go", token, anonymous)
}

func TestUnknownKeyIDsBringNoStormOfFetches(t *testing.T) {
	slow := quick
	slow.gap = time.Hour
	p := newProvider(t, edKey.jwk("one"))
	r := p.rig(slow, "")
	for i := range 500 {
		r.expect("an unknown key", forger.sign(fmt.Sprint(i), nil), anonymous)
	}
	r.expect("a known key", edKey.sign("one", nil), ada)
	if n := p.fetches.Load(); n != 1 {
		t.Errorf("%d fetches", n)
	}
}

func TestAHangingJWKSStallsNothing(t *testing.T) {
	p := newProvider(t, edKey.jwk("one"))
	r := p.rig(quick, "")
	hanging := make(chan *http.Request, 1)
	p.answer(func(_ http.ResponseWriter, request *http.Request) {
		select {
		case hanging <- request:
		default:
		}
		<-request.Context().Done()
	})
	r.expect("the token that brings the fetch", forger.sign("two", nil), anonymous)
	fetch := <-hanging
	r.expect("an unknown key", forger.sign("three", nil), anonymous)
	r.expect("a known key", edKey.sign("one", nil), ada)
	if fetch.Context().Err() != nil {
		t.Error("the answers came only after the fetch had timed out")
	}
}

func TestKeysOutliveABrokenJWKSForAWhile(t *testing.T) {
	elsewhere := newProvider(t, forger.jwk("one"))
	write := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	for want, broken := range map[string]http.HandlerFunc{
		"answered 404":       http.NotFound,
		"answered 302":       http.RedirectHandler(elsewhere.url, http.StatusFound).ServeHTTP,
		"expected a JWKS":    write(`{"error": "maintenance"}`),
		"larger than 1 MiB":  write(strings.Repeat(" ", maxSourceBytes+1)),
		"more than 100 keys": write(`{"keys": [` + strings.Repeat("{},", maxKeys) + `{}]}`),
	} {
		for keep, believed := range map[time.Duration]string{time.Hour: ada, 0: anonymous} {
			often := quick
			often.refresh, often.keep = time.Millisecond, keep
			p := newProvider(t, edKey.jwk("one"))
			r := p.rig(often, "")
			p.answer(broken)
			r.awaitLog(want)
			r.expect(want, edKey.sign("one", nil), believed)
			p.publish(ecKey.jwk("two"))
			r.await("recovery", ecKey.sign("two", nil), ada)
			r.Close()
		}
	}
}

func TestAStartingNodeWaitsForItsKeysButNotForEver(t *testing.T) {
	p, release := newProvider(t, edKey.jwk("one")), make(chan struct{})
	publish := *p.serve.Load()
	p.answer(func(w http.ResponseWriter, r *http.Request) {
		<-release
		publish(w, r)
	})
	hurried := quick
	hurried.firstKeys = 0
	patient, impatient := newRig(t, quick, p.section("")), newRig(t, hurried, p.section(""))
	if patient.Ready() == nil || impatient.Ready() != nil {
		t.Errorf("got %v and %v", patient.Ready(), impatient.Ready())
	}
	patient.expect("without keys", edKey.sign("one", nil), anonymous)
	close(release)
	patient.eventually("readiness", func() bool { return patient.Ready() == nil })
	patient.expect("once ready", edKey.sign("one", nil), ada)
}

func TestItFollowsThePolicy(t *testing.T) {
	p, next := newProvider(t, edKey.jwk("one")), newProvider(t, ecKey.jwk("one"))
	r := p.rig(quick, "")
	token := edKey.sign("one", nil)
	r.expect("at first", token, ada)

	p.answer(http.NotFound) // so only keys that were kept can serve
	r.apply("headers: {a: A}, " + p.section(""))
	r.expect("after a change elsewhere", token, ada)
	r.apply(p.section("claims: {who: sub}"))
	r.expect("with other claims", token, "who=ada")
	r.apply(p.section("algorithms: RS256"))
	r.expect("with other algorithms", token, anonymous)

	r.apply(next.section(""))
	r.eventually("a fetch that no request asked for", func() bool { return next.fetches.Load() > 0 })
	r.await("the other provider's keys", ecKey.sign("one", nil), ada)
	r.expect("the first provider's token", token, anonymous)
	r.apply("")
	r.expect("without jwt", ecKey.sign("one", nil), anonymous)
}

func TestKeyFiles(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	shared := key{jwt.SigningMethodHS256, []byte(secret)}
	certificate := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, ecKey.public(), ecKey.private))
	block := func(kind string, b []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: b}))
	}
	for _, c := range []struct {
		content string
		signer  key
		fault   string
	}{
		{content: ecKey.pem() + "\n" + rsaKey.pem(), signer: rsaKey},
		{content: "\ufeff" + strings.ReplaceAll(edKey.pem(), "\n", "\r\n"), signer: edKey},
		{content: block("CERTIFICATE", certificate), signer: ecKey},
		{content: "\ufeff" + `{"keys": [` + edKey.jwk("one") + `]}`, signer: edKey},
		{content: secret + "\r\n", signer: shared},
		{"hunter2\n", key{shared.method, []byte("hunter2")}, "the secret has 7 bytes"},
		{edKey.pem(), key{shared.method, []byte(strings.TrimSpace(edKey.pem()))}, "need a shared secret"},
		{block("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(edKey.private))), edKey, "expected a PUBLIC KEY"},
		{edKey.pem() + rsaKey.pem()[:100], edKey, "incomplete"},
		{"hunter2", edKey, "expected a JWKS"},
	} {
		file := filepath.Join(t.TempDir(), "keys")
		if err := os.WriteFile(file, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		r := newRig(t, quick, fmt.Sprintf("jwt: {key_file: %q, algorithms: %s, claims: {user: sub}}", file, c.signer.method.Alg()))
		if c.fault == "" {
			r.await(c.content, c.signer.sign("one", nil), ada)
		} else {
			r.awaitLog(c.fault)
			r.expect(c.fault, c.signer.sign("one", nil), anonymous)
		}
		r.Close()
		if strings.Contains(r.logs(), "hunter2") {
			t.Errorf("the log has the secret: %s", r.logs())
		}
	}
}

func TestAKeyFileMayComeLateAndChange(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys")
	r := newRig(t, quick, fmt.Sprintf("jwt: {key_file: %q, claims: {user: sub}}", file))
	r.awaitLog("every token is anonymous")
	for _, k := range []key{edKey, ecKey} {
		if err := os.WriteFile(file, []byte(k.pem()), 0o600); err != nil {
			t.Fatal(err)
		}
		r.await("the file", k.sign("", nil), ada)
	}
	r.expect("the key that was replaced", edKey.sign("", nil), anonymous)
}
