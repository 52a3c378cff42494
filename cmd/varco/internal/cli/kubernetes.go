package cli

import (
	"os"
	"regexp"
)

// serviceLink matches what Kubernetes tells every pod of each Service beside it. One
// named varco-http gives VARCO_HTTP_PORT=tcp://10.96.0.7:8429.
var serviceLink = regexp.MustCompile(`^(VARCO_\w*PORT)=(tcp|udp|sctp)://`)

// dropServiceLinks unsets those, since they only happen to have the names of settings.
func dropServiceLinks() {
	for _, variable := range os.Environ() {
		if link := serviceLink.FindStringSubmatch(variable); link != nil {
			_ = os.Unsetenv(link[1]) // it fails only on Windows
		}
	}
}
