package secret

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"
)

const sample = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

func TestParse(t *testing.T) {
	for _, text := range []string{sample, sample + "\n", sample + "\r\n\r\n", "\uFEFF " + sample, strings.ToUpper(sample), sample + "\r\n\uFEFF" + sample} {
		if s, err := Parse([]byte(text)); err != nil || string(s.Text()) != sample+"\n" {
			t.Errorf("Parse(%q): %v", text, err)
		}
	}
	for _, text := range []string{"", "hunter2", sample[2:], sample + "00", "zz" + sample[2:], sample + sample, sample + "\nhunter2"} {
		_, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), "varco keygen") || text != "" && strings.Contains(err.Error(), text) {
			t.Errorf("Parse(%q): %v", text, err)
		}
	}
	if bytes.Equal(New().Text(), New().Text()) {
		t.Error("two new secrets are the same")
	}
}

// Nodes of different versions must derive the same keys. These come from
// another implementation of RFC 5869.
func TestKeysNeverChange(t *testing.T) {
	s, _ := Parse([]byte(sample))
	if got := hex.EncodeToString(s.GossipKeys()[0]); got != "c5f5483c76426c249f9cc074143450f86f14142f2ea9a6b40a7461d398714193" {
		t.Errorf("gossip key %s", got)
	}
	if got := hex.EncodeToString(s.derive(peerLabel)[0]); got != "dda5628a3026bbcf6ca94e0dc12519ff91e9bcf8f8ef2249a5f40b4c3b305f61" {
		t.Errorf("peer key %s", got)
	}
}

func TestNeverPrinted(t *testing.T) {
	s, _ := Parse([]byte(hex.EncodeToString([]byte(strings.Repeat("open", 8)))))
	holder := struct {
		Shown  Secret
		hidden Secret
		behind *Secret
	}{s, s, &s}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		fmt.Fprintf(&out, verb+verb+verb, s, &s, holder)
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "secret", s, "holder", holder)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "secret", s, "holder", holder)
	if text := out.String(); strings.Contains(text, "openopen") || strings.Contains(text, hex.EncodeToString([]byte("openopen"))) {
		t.Errorf("the secret shows in %s", text)
	}
}

func TestTLS(t *testing.T) {
	s := New()
	config := func(s Secret, change func(*tls.Config)) *tls.Config {
		c, err := s.TLS()
		if err != nil {
			t.Fatal(err)
		}
		if change != nil {
			change(c)
		}
		return c
	}
	trusting := func(c *tls.Config) { c.VerifyConnection = nil }
	ours := config(s, nil)
	for name, tc := range map[string]struct {
		other *tls.Config
		works bool
	}{
		"the same secret": {config(s, nil), true},
		"a wrong clock":   {config(s, func(c *tls.Config) { c.Time = func() time.Time { return time.Unix(-1e9, 0) } }), true},
		"another secret":  {config(New(), trusting), false},
		"no certificate":  {config(s, func(c *tls.Config) { c.Certificates = nil }), false},
		"TLS 1.2":         {config(s, func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 }), false},
		"our certificate without its key": {config(New(), func(c *tls.Config) {
			trusting(c)
			c.Certificates[0].Certificate = ours.Certificates[0].Certificate
		}), false},
	} {
		if err := exchange(t, ours, tc.other); (err == nil) != tc.works {
			t.Errorf("a client with %s: %v", name, err)
		}
		if err := exchange(t, tc.other, ours); (err == nil) != tc.works {
			t.Errorf("a server with %s: %v", name, err)
		}
	}
}

// exchange sends a byte from a server to a client.
func exchange(t *testing.T, server, client *tls.Config) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			_, err = tls.Server(conn, server).Write([]byte{1})
			conn.Close()
		}
		served <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	return errors.Join(err, <-served)
}
