package credential

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
)

// TLSFiles are PEM files. Cert and Key are one's own, and CA has the authorities that
// sign for the other end.
type TLSFiles struct {
	Cert, Key, CA string
	// Prefix is what their flags have before tls-.
	Prefix string
}

// Server returns a node's configuration. With a CA, every client needs a certificate.
func (f TLSFiles) Server() (*tls.Config, error) {
	own, authorities, err := f.load()
	c := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: own, ClientCAs: authorities}
	if authorities != nil {
		c.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return c, err
}

// Client returns a caller's configuration. Without a CA, it trusts the system's authorities.
func (f TLSFiles) Client() (*tls.Config, error) {
	own, authorities, err := f.load()
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: own, RootCAs: authorities}, err
}

func (f TLSFiles) load() (own []tls.Certificate, authorities *x509.CertPool, err error) {
	certFlag, keyFlag, caFlag := "--"+f.Prefix+"tls-cert", "--"+f.Prefix+"tls-key", "--"+f.Prefix+"tls-ca"
	if (f.Cert == "") != (f.Key == "") {
		return nil, nil, fmt.Errorf("%s and %s go together: if %s holds both, name it twice", certFlag, keyFlag, f.Cert+f.Key)
	}
	if f.Cert != "" {
		chain, err := readPEM(certFlag, f.Cert)
		if err != nil {
			return nil, nil, err
		}
		key, err := readPEM(keyFlag, f.Key)
		if err != nil {
			return nil, nil, err
		}
		pair, err := tls.X509KeyPair(chain, key)
		if err != nil {
			return nil, nil, fmt.Errorf("%s %s with %s %s: %w", certFlag, f.Cert, keyFlag, f.Key, err)
		}
		own = []tls.Certificate{pair}
	}
	if f.CA != "" {
		bundle, err := readPEM(caFlag, f.CA)
		if err != nil {
			return nil, nil, err
		}
		authorities = x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(bundle) {
			return nil, nil, fmt.Errorf("%s %s: it has no certificate in PEM form", caFlag, f.CA)
		}
	}
	return own, authorities, nil
}

func readPEM(flag, path string) ([]byte, error) {
	content, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	// Behind a byte order mark, a file's first block would be skipped in silence.
	return bytes.ReplaceAll(content, []byte("\uFEFF"), nil), nil
}

// TrustOwn makes a client of host also trust a server that has the client's own key. So
// a command beside a node, with that node's files, reaches it by any address.
func TrustOwn(c *tls.Config, host string) {
	if len(c.Certificates) == 0 {
		return
	}
	c.InsecureSkipVerify = true // the handshake still checks the server's signature
	c.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		if leaf.Equal(c.Certificates[0].Leaf) {
			return nil
		}
		options := x509.VerifyOptions{DNSName: cmp.Or(c.ServerName, host), Roots: c.RootCAs, Intermediates: x509.NewCertPool()}
		for _, link := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(link)
		}
		_, err := leaf.Verify(options)
		return err
	}
}
