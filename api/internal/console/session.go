package console

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// A session is its cookies, which no script can read.
const (
	// tokenCookie has the token itself. So a session works on every node, and ends when its token does.
	tokenCookie = "varco_token"
	// keyCookie has the key that seals a secret for this browser's addresses.
	keyCookie = "varco_key"
	// noticeCookie tells the next page what has just been done.
	noticeCookie = "varco_notice"

	sessionLength = 12 * time.Hour
	noticeLength  = 30 * time.Second
	// maxCookieBytes keeps a value, once it is encoded, within the 4 KiB that a browser stores.
	maxCookieBytes = 2900
	keyBytes       = 32
)

var encoding = base64.RawURLEncoding

// cookie returns nil for one that is absent or damaged.
func (v *visit) cookie(name string) []byte {
	c, err := v.r.Cookie(name)
	if err != nil {
		return nil
	}
	value, err := encoding.DecodeString(c.Value)
	if err != nil {
		return nil
	}
	return value
}

// setCookie removes one if it is to last for less than no time. Lax lets a ticket link to a page.
func (v *visit) setCookie(name string, value []byte, lasts time.Duration) {
	// Behind a proxy that ends TLS, only the browser's Origin shows that there was any.
	secure := v.line.sender.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https://")
	http.SetCookie(v.w, &http.Cookie{ //nolint:gosec // Secure would keep it from a node that has no TLS.
		Name: name, Value: encoding.EncodeToString(value), Path: root, MaxAge: int(lasts.Seconds()),
		HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode,
	})
}

func (v *visit) clearCookie(name string) { v.setCookie(name, nil, -time.Second) }

// announce has the next page say something.
func (v *visit) announce(notice string) {
	v.setCookie(noticeCookie, []byte(notice[:min(len(notice), maxCookieBytes)]), noticeLength)
}

func (v *visit) takeNotice() string {
	notice := v.cookie(noticeCookie)
	if notice != nil {
		v.clearCookie(noticeCookie)
	}
	return string(notice)
}

type signInPage struct {
	// Next is the page to go on to.
	Next    string
	Problem error
}

func askForToken(v *visit) error { return v.showSignIn(http.StatusOK, signInPage{Next: root}) }

func (v *visit) showSignIn(code int, p signInPage) error {
	return v.show(page{Template: "sign-in", Title: "Sign in", Code: code, Data: p})
}

// turnAway asks for a token in place of a page, and says why if one was sent.
func (v *visit) turnAway(cause error) {
	p := signInPage{Next: v.r.URL.RequestURI()}
	if v.line.token != "" {
		p.Problem = cause
	}
	v.status = nil
	if err := v.showSignIn(http.StatusUnauthorized, p); err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
	}
}

var errLongToken = &refusal{http.StatusBadRequest, "that token is too long for a browser to keep: make a named one"}

// ownPage is all that signing in may lead to.
var ownPage = regexp.MustCompile(`^/ui/[a-z]*(\.csv)?(\?[!-~]*)?$`)

func signIn(v *visit) error {
	next := v.field("next")
	if !ownPage.MatchString(next) {
		next = root
	}
	v.line.token = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(v.r.PostForm.Get("token")), "Bearer "))
	_, err := v.line.admit(v.ctx, toRead)
	if len(v.line.token) > maxCookieBytes {
		err = errLongToken
	}
	if err != nil {
		return v.showSignIn(problemOf(err).Status, signInPage{Next: next, Problem: err})
	}
	v.setCookie(tokenCookie, []byte(v.line.token), sessionLength)
	v.clearCookie(keyCookie) // The last session may have ended without a sign-out.
	return v.redirect(next)
}

func signOut(v *visit) error {
	v.clearCookie(tokenCookie)
	v.clearCookie(keyCookie)
	return v.redirect(root) // It asks for a token, unless the node is open.
}

// seal encrypts text for an address. Histories and proxies' logs keep those, and do not have the key.
func (v *visit) seal(text string) (string, error) {
	key := v.cookie(keyCookie)
	if len(key) != keyBytes {
		key = make([]byte, keyBytes)
		rand.Read(key)
		v.setCookie(keyCookie, key, sessionLength)
	}
	sealer, err := sealerOf(key)
	if err != nil {
		return "", err
	}
	return encoding.EncodeToString(sealer.Seal(nil, nil, []byte(text), nil)), nil //nolint:gosec // It makes its own nonce.
}

var errSealed = &refusal{http.StatusBadRequest, "this address stands for a secret, and opens only in the session that made it: look the subject up again"}

func (v *visit) unseal(sealed string) (string, error) {
	sealer, err := sealerOf(v.cookie(keyCookie))
	if err != nil {
		return "", errSealed
	}
	raw, _ := encoding.DecodeString(sealed) // What is damaged does not open.
	text, err := sealer.Open(nil, nil, raw, nil)
	if err != nil {
		return "", errSealed
	}
	return string(text), nil
}

func sealerOf(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
