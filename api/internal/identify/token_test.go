package identify

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/varco-limiter/varco/bucket"
)

type key struct {
	method  jwt.SigningMethod
	private any
}

var (
	rsaKey = key{jwt.SigningMethodRS256, must(rsa.GenerateKey(rand.Reader, 2048))}
	ecKey  = key{jwt.SigningMethodES256, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	edKey  = key{jwt.SigningMethodEdDSA, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
	forger = key{jwt.SigningMethodEdDSA, ed25519.NewKeyFromSeed([]byte(strings.Repeat("f", ed25519.SeedSize)))}
)

func (k key) public() crypto.PublicKey { return k.private.(crypto.Signer).Public() }

func (k key) jwk(id string) string {
	j := must(jwkset.NewJWKFromKey(k.public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}}))
	return string(must(json.Marshal(j.Marshal())))
}

func (k key) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(k.public()))}))
}

// sign returns ada's token for the hour after noon, with changes. Nil removes a claim.
func (k key) sign(id string, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"iss": "us", "aud": "shop", "sub": "ada", "exp": noon.Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, v any) bool { return v == nil })
	t := jwt.NewWithClaims(k.method, claims)
	if id != "" {
		t.Header["kid"] = id
	}
	return must(t.SignedString(k.private))
}

// A provider serves a JWKS on loopback.
type provider struct {
	t       testing.TB
	url     string
	serve   atomic.Pointer[http.HandlerFunc]
	fetches atomic.Int64
}

func newProvider(t testing.TB, keys ...string) *provider {
	p := &provider{t: t}
	p.publish(keys...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve := *p.serve.Load()
		p.fetches.Add(1)
		serve(w, r)
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) answer(serve http.HandlerFunc) { p.serve.Store(&serve) }

func (p *provider) publish(keys ...string) {
	p.answer(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [%s]}`, strings.Join(keys, ","))
	})
}

func (p *provider) section(keys string) string {
	if !strings.Contains(keys, "claims") {
		keys = "claims: {user: sub}, " + keys
	}
	return fmt.Sprintf("jwt: {jwks_url: %q, issuer: us, audience: [shop, app], %s}", p.url, keys)
}

// rig returns an identifier that has the keys.
func (p *provider) rig(pace pace, keys string, beside ...string) *rig {
	r := newRig(p.t, pace, strings.Join(append(beside, p.section(keys)), ", "))
	r.awaitLog("loaded the keys")
	return r
}

func (r *rig) bearing(token string) string {
	return r.describe(Request{Headers: []Header{{"Authorization", "Bearer " + token}}})
}

const ada, anonymous = "user=ada", ""

func (r *rig) expect(what, token, want string) {
	r.t.Helper()
	if got := r.bearing(token); got != want {
		r.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (r *rig) await(what, token, want string) {
	r.t.Helper()
	r.eventually(what, func() bool { return r.bearing(token) == want })
}

func TestOnlyAGoodTokenIsBelieved(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	r := newProvider(t,
		`{"kty": "AKP", "kid": "future"}`, `{"kty": "oct", "kid": "oct", "k": "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY"}`,
		rsaKey.jwk("rsa"), ecKey.jwk("ec"), edKey.jwk("ed"),
		strings.Replace(forger.jwk("enc"), "{", `{"use": "enc",`, 1), strings.Replace(rsaKey.jwk("pss"), "{", `{"alg": "PS256",`, 1),
		rsaKey.jwk("both"), ecKey.jwk("both"),
		strings.Replace(forger.jwk("wrap"), "{", `{"key_ops": ["wrapKey"],`, 1), strings.Replace(edKey.jwk("ops"), "{", `{"key_ops": ["verify"],`, 1),
	).rig(quick, "")

	for what, token := range map[string]string{
		"RSA": rsaKey.sign("rsa", nil), "ECDSA": ecKey.sign("ec", nil), "Ed25519": edKey.sign("ed", nil), "no key ID": ecKey.sign("", nil),
		"PSS": key{jwt.SigningMethodPS256, rsaKey.private}.sign("pss", nil), "audiences": edKey.sign("ed", jwt.MapClaims{"aud": []string{"x", "app"}}),
		"the first of one ID": rsaKey.sign("both", nil), "the second of one ID": ecKey.sign("both", nil), "key_ops": edKey.sign("ops", nil),
	} {
		r.expect(what, token, ada)
	}

	good, other := strings.Split(edKey.sign("ed", nil), "."), strings.Split(edKey.sign("ed", jwt.MapClaims{"sub": "eve"}), ".")
	critical := jwt.NewWithClaims(edKey.method, jwt.MapClaims{"iss": "us", "aud": "shop", "sub": "ada", "exp": noon.Unix() + 1})
	critical.Header["crit"] = []string{"x"}
	for what, token := range map[string]string{
		"nothing":                   "",
		"garbage":                   "a.b.c",
		"another payload":           good[0] + "." + other[1] + "." + good[2],
		"no signature":              good[0] + "." + good[1] + ".",
		"alg none":                  key{jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType}.sign("ed", nil),
		"the public key as secret":  key{jwt.SigningMethodHS256, []byte(rsaKey.pem())}.sign("rsa", nil),
		"a published secret":        key{jwt.SigningMethodHS256, []byte(secret)}.sign("oct", nil),
		"another key":               forger.sign("ed", nil),
		"an unknown key":            forger.sign("new\nline", nil),
		"an encryption key":         forger.sign("enc", nil),
		"a key that may not verify": forger.sign("wrap", nil),
		"a key's wrong algorithm":   rsaKey.sign("pss", nil),
		"a critical extension":      must(critical.SignedString(edKey.private)),
		"expired":                   edKey.sign("ed", jwt.MapClaims{"exp": noon.Unix()}),
		"no expiry":                 edKey.sign("ed", jwt.MapClaims{"exp": nil}),
		"an expiry that is no time": edKey.sign("ed", jwt.MapClaims{"exp": "never"}),
		"not yet":                   edKey.sign("ed", jwt.MapClaims{"nbf": noon.Unix() + 1}),
		"another issuer":            edKey.sign("ed", jwt.MapClaims{"iss": "them"}),
		"no issuer":                 edKey.sign("ed", jwt.MapClaims{"iss": nil}),
		"another audience":          edKey.sign("ed", jwt.MapClaims{"aud": "bank"}),
		"no audience":               edKey.sign("ed", jwt.MapClaims{"aud": nil}),
		"too long":                  edKey.sign("ed", jwt.MapClaims{"pad": strings.Repeat("p", maxTokenBytes)}),
	} {
		r.expect(what, token, anonymous)
	}
	// The minute may have turned meanwhile.
	if n := strings.Count(r.logs(), "taken for anonymous"); n < 1 || n > 2 || strings.Contains(r.logs(), good[2]) {
		t.Errorf("the log has:\n%s", r.logs())
	}
}

func TestClaimsBecomeText(t *testing.T) {
	r := newProvider(t, edKey.jwk("one")).rig(quick, `header: X-Token,
	  claims: {a: id, b: paid, c: org.unit.id, d: "https://example.com/plan", e: roles, f: org, g: absent, h: empty, i: "https://example.com/app.tier"}`)
	token := edKey.sign("one", jwt.MapClaims{
		"id": int64(9007199254740993), "paid": true, "org": map[string]any{"unit": map[string]any{"id": "x"}}, "empty": "",
		"https://example.com/plan": "vip", "roles": []any{"admin", 7}, "https://example.com/app": map[string]any{"tier": 2},
	})
	const want = "a=9007199254740993 b=true c=x d=vip e=admin 7 i=2"
	for _, value := range []string{token, "bearer  " + token} {
		if got := r.describe(Request{Headers: []Header{{"X-Token", value}, {"G", "forged"}}}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	r.expect("in another header", token, anonymous)
}

func TestARememberedTokenEndsWhenItExpires(t *testing.T) {
	p := quick
	p.sweep = time.Millisecond
	r := newProvider(t, edKey.jwk("one")).rig(p, "leeway: 10s")
	token := edKey.sign("one", nil)
	r.expect("at first", token, ada)
	r.elapsed.Store(int64(time.Hour + 9*time.Second))
	r.expect("within the leeway", token, ada)
	r.elapsed.Store(int64(time.Hour + 10*time.Second))
	r.expect("after it", token, anonymous)
	r.eventually("it to be forgotten", func() bool { return r.Rules().verifier.cache.recall(sha256.Sum256([]byte(token))).keys == nil })
}

// signedIn returns a function that identifies a usual request.
func signedIn(t testing.TB) func() {
	r := newProvider(t, rsaKey.jwk("one")).rig(usualPace, "", "headers: {key: X-Api-Key}")
	request := &Request{Peer: Addr("127.0.0.1"), Method: "GET", Path: "/api/a", Host: "Example.com", Headers: []Header{
		{forwardedFor, "2001:db8::7, 127.0.0.2"}, {"X-Api-Key", "k"}, {"Authorization", "Bearer " + rsaKey.sign("one", nil)},
	}}
	var attributes []bucket.Attribute
	return func() {
		attributes = r.Attributes(request, attributes[:0])
		if len(attributes) != 6 {
			t.Fatal(attributes)
		}
	}
}

// Checking a signature allocates, so none is checked here.
func TestAKnownTokenAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, signedIn(t)); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkKnownToken(b *testing.B) {
	identify := signedIn(b)
	for b.Loop() {
		identify()
	}
}

func TestMemoryIsBoundedAndComesBack(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	m, keys, before := new(tokenCache), new(keySet), heap()
	for i := range 250_000 {
		user := fmt.Sprint("user ", i)
		hash := sha256.Sum256([]byte(user))
		m.remember(hash, verified{[]bucket.Attribute{{Name: "user", Value: user}}, keys, noon})
		if m.recall(hash).keys == nil {
			t.Fatalf("token %d was not remembered", i)
		}
	}
	full := heap() - before
	m.sweep(keys, noon)
	if left := heap() - before; full > maxMemoryBytes || left > full/20 {
		t.Errorf("%d bytes when full, and %d after all expired", full, left)
	}
	runtime.KeepAlive(m)
}
