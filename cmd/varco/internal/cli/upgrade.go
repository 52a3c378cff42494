package cli

import (
	"io"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
)

// printBehind prints nothing once an upgrade is finished.
func printBehind(w io.Writer, u *varcov1.Upgrade) {
	if len(u.GetBehind()) == 0 {
		return
	}
	say(w, "")
	say(w, "Level %d waits for:", u.Newest)
	for _, b := range u.Behind {
		say(w, "  %s", display.Behind(b))
	}
}
