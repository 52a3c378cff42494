package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// certify makes an authority, and has it sign for each name. Only a name that is
// "local" is also good for 127.0.0.1.
func certify(ts *testscript.TestScript, _ bool, names []string) {
	write := func(file, kind string, der []byte, err error) {
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(file), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	var authority *x509.Certificate
	var signer ed25519.PrivateKey
	for i, name := range names {
		public, private, err := ed25519.GenerateKey(nil)
		ts.Check(err)
		c := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, DNSNames: []string{name + ".test"}, IsCA: i == 0, BasicConstraintsValid: true,
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		}
		if i == 0 {
			authority, signer = c, private
		}
		if name == "local" {
			c.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
		}
		der, err := x509.CreateCertificate(rand.Reader, c, authority, public, signer)
		write(name+".pem", "CERTIFICATE", der, err)
		der, err = x509.MarshalPKCS8PrivateKey(private)
		write(name+".key", "PRIVATE KEY", der, err)
	}
}
