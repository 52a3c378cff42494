package cli

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/cmd/varco/internal/credential"
)

// accessFlags give a command its token and TLS files. They are named as serve's are, and read the
// same VARCO_ variables, so a command in a node's container needs no flags to reach that node.
type accessFlags struct {
	token, adminToken, apiToken, serverName string
	files                                   credential.TLSFiles
	tls                                     bool
}

func (f *accessFlags) register(flags *pflag.FlagSet) {
	text := func(value *string, name, usage string) {
		flags.StringVar(value, name, strings.TrimSpace(os.Getenv("VARCO_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))), usage)
	}
	text(&f.token, "token-file", "a `file` with a named token, which is sent in place of the next two")
	text(&f.adminToken, "admin-token-file", "a `file` with the admin token; like the other token and TLS flags, also read from VARCO_<FLAG>")
	text(&f.apiToken, "api-token-file", "a `file` with the API token, which is enough for checks")
	text(&f.files.CA, "tls-ca", "use TLS, and trust the authorities in this PEM `file`")
	text(&f.files.Cert, "tls-cert", "use TLS, and show the certificate in this PEM `file`")
	text(&f.files.Key, "tls-key", "a PEM `file` with that certificate's key")
	text(&f.serverName, "tls-server-name", "use TLS, and expect this `name` in the node's certificate (default the host of --addr)")
	always, _ := strconv.ParseBool(os.Getenv("VARCO_TLS"))
	flags.BoolVar(&f.tls, "tls", always, "use TLS, and trust the system's authorities")
}

func (f *accessFlags) read() (a credential.Access, err error) {
	if path := cmp.Or(f.token, f.adminToken, f.apiToken); path != "" {
		a.Token, err = credential.ReadToken(path)
		if err != nil {
			return a, fmt.Errorf("cannot read the token: %w", err)
		}
	}
	if f.tls || f.serverName != "" || f.files != (credential.TLSFiles{}) {
		a.TLS, err = f.files.Client()
		if err != nil {
			return a, err
		}
		a.TLS.ServerName = f.serverName
	}
	return a, nil
}

// dialOptions are for the one node at addr.
func (f *accessFlags) dialOptions(addr string) ([]grpc.DialOption, error) {
	a, err := f.read()
	if a.TLS != nil && err == nil {
		host, _, _ := net.SplitHostPort(addr)
		credential.TrustOwn(a.TLS, host)
	}
	return a.DialOptions(), err
}
