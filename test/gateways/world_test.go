package gateways

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// message has all that could escape from a header, a JSON string or a gateway's own
// syntax.
const message = `Più piano, "amico" \ <b>$host</b> {http.request.host} 🐢`

// Each gateway is asked under its own host name, and so has its own buckets. None
// refills by a unit while the tests run, but for the leaky one.
const policy = `
identify:
  headers: {api_key: X-Api-Key, consumer: X-Consumer-Username}
  jwt: {jwks_url: "%s", issuer: "https://id.example.com", audience: shop, claims: {user: sub, tier: plan}}
forward_auth: {openai_headers: true}
limits:
  - name: api
    match: {path: /api/*}
    per: [host, user|ip]
    rate: 2/30d
    variants: [{name: vip, match: {tier: vip}, rate: 5/30d}]
  - {name: login, match: {method: POST, path: /login}, per: [host, ip], rate: 2/30d, message: '` + message + `'}
  - {name: plan, match: {path: /report.html}, per: [host, api_key], rate: 1/30d, status: 402, message: Top up.}
  - {name: guarded, match: {path: /guarded}, per: host, rate: 1/hour, status: 403, ban: 1d}
  - {name: tpm, match: {path: /report.html}, per: [host, api_key], rate: 9000/30d, unit: tokens}
  - {name: secret, match: {path: /quiet}, per: host, rate: 1/30d, hidden: true}
  - {name: smooth, match: {path: /smooth}, per: host, rate: 2/s, burst: 3, algorithm: leaky_bucket}
  - {name: consumer, per: [host, consumer], rate: 1/30d}
  - {name: counted, match: {path: [/count, /upload, /redirected, /strict]}, per: [host, path], rate: 1000/30d}
  - {name: address, match: {path: /address}, per: [host, ip], rate: 1/30d}
  - {name: closed, match: {path: /closed}, rate: 0/s}
`

const apiToken = "the-gateways-own-token"

// world is a cluster and an identity provider, which any number of gateways can share.
type world struct {
	cluster        *proc.Cluster
	adminTokenFile string
	key            ed25519.PrivateKey
}

// newWorld starts a node for each name.
func newWorld(t *testing.T, names ...string) *world {
	public, private, _ := ed25519.GenerateKey(nil)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": %q}]}`, base64.RawURLEncoding.EncodeToString(public))
	}))
	t.Cleanup(provider.Close)

	adminFile, apiFile := filepath.Join(t.TempDir(), "admin"), filepath.Join(t.TempDir(), "api")
	proc.Must(t, "keygen", adminFile)
	proc.WriteFile(t, apiFile, apiToken)
	cluster := proc.NewCluster(t, fmt.Sprintf(policy, provider.URL))
	cluster.Flags = append(cluster.Flags, "--admin-token-file", adminFile, "--api-token-file", apiFile)
	cluster.Found(names...)
	w := &world{cluster: cluster, adminTokenFile: adminFile, key: private}
	for _, n := range w.cluster.Running() {
		proc.Eventually(t, "the keys", func() error {
			if !strings.Contains(n.Log(), "loaded the keys") {
				return fmt.Errorf("%s has none", n.Name)
			}
			return nil
		})
	}
	return w
}

func token(key ed25519.PrivateKey, user, plan string, lasts time.Duration) string {
	t := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": "https://id.example.com", "aud": "shop", "sub": user, "plan": plan, "exp": time.Now().Add(lasts).Unix(),
	})
	t.Header["kid"] = "one"
	return "Authorization: Bearer " + must(t.SignedString(key))
}
