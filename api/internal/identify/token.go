package identify

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const maxTokenBytes = 16 << 10

// A verifier turns tokens into attributes by one jwt section.
type verifier struct {
	settings   *policy.JWT
	ring       *keyring
	parser     *jwt.Parser
	validator  *jwt.Validator
	cache      tokenCache
	now        func() time.Time
	log        *slog.Logger
	rejections rate.Sometimes
}

func newVerifier(settings *policy.JWT, ring *keyring, now func() time.Time, log *slog.Logger) *verifier {
	return &verifier{
		settings: settings, ring: ring, now: now, log: log, rejections: rate.Sometimes{Interval: time.Minute},
		// Numbers keep their text: as floats, two long user IDs could become one.
		parser: jwt.NewParser(jwt.WithValidMethods(settings.Algorithms), jwt.WithJSONNumber(), jwt.WithoutClaimsValidation()),
		validator: jwt.NewValidator(
			jwt.WithIssuer(settings.Issuer), jwt.WithAudience(settings.Audiences...),
			jwt.WithExpirationRequired(), jwt.WithLeeway(settings.Leeway), jwt.WithTimeFunc(now),
		),
	}
}

// attributes returns what token gives, which is nothing unless it is good. The
// result is shared.
func (v *verifier) attributes(token string) []bucket.Attribute {
	if len(token) > maxTokenBytes || strings.Count(token, ".") != 2 {
		return nil
	}
	keys := v.ring.keys.Load()
	if keys == nil {
		return nil
	}
	hash := sha256.Sum256(unsafe.Slice(unsafe.StringData(token), len(token)))
	if known := v.cache.recall(hash); known.holds(keys, v.now()) {
		return known.attributes
	}
	fresh, err := v.verify(token, keys)
	if err != nil {
		if errors.Is(err, jwkset.ErrKeyNotFound) || errors.Is(err, jwt.ErrTokenSignatureInvalid) {
			v.ring.requestRefresh()
		}
		v.rejections.Do(func() {
			// The reason may quote the token's header, so it is cut.
			v.log.Info("a token is taken for anonymous", "reason", fmt.Sprintf("%.300s", err))
		})
		return nil
	}
	v.cache.remember(hash, fresh)
	return fresh.attributes
}

var errCritical = errors.New("the token has a crit header, and no extension is understood")

func (v *verifier) verify(token string, keys *keySet) (verified, error) {
	claims := jwt.MapClaims{}
	_, err := v.parser.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		if _, ok := t.Header["crit"]; ok {
			return nil, errCritical
		}
		// The claims come first, so that an expired or foreign token costs no
		// signature check and no fetch.
		if err := v.validator.Validate(claims); err != nil {
			return nil, err
		}
		return keys.find(t)
	})
	if err != nil {
		return verified{}, err
	}
	expiry, err := claims.GetExpirationTime()
	if err != nil {
		return verified{}, err
	}
	result := verified{keys: keys, until: expiry.Add(v.settings.Leeway)}
	for _, origin := range v.settings.Claims {
		if value := text(claim(claims, origin.Name)); value != "" {
			result.attributes = append(result.attributes, bucket.Attribute{Name: origin.Attribute, Value: strings.Clone(fit(value))})
		}
	}
	return result, nil
}

// claim finds a name, whose dots may lead into objects or, as in a URL, be part of it.
func claim(object map[string]any, name string) any {
	if value, ok := object[name]; ok {
		return value
	}
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if inner, ok := object[name[:i]].(map[string]any); ok {
			return claim(inner, name[i+1:])
		}
	}
	return nil
}

// text is empty for null and for an object.
func text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	case bool:
		return strconv.FormatBool(value)
	case []any:
		var entries []string
		for _, entry := range value {
			if s := text(entry); s != "" {
				entries = append(entries, s)
			}
		}
		return strings.Join(entries, " ")
	}
	return ""
}
