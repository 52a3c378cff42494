package cli

import (
	"fmt"
	"io"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// describeLevel says how far an upgrade has come. A node of the first release reports no level.
func describeLevel(u *varcov1.Upgrade) string {
	switch {
	case u == nil:
		return "1, the only one that this node's version knows"
	case u.Level < u.Newest:
		return fmt.Sprintf("%d, not yet %d", u.Level, u.Newest)
	case u.Shared < u.Level:
		return fmt.Sprintf("%d here, %d across regions", u.Level, u.Shared)
	}
	return fmt.Sprint(u.Level)
}

// printBehind prints nothing once an upgrade is finished.
func printBehind(w io.Writer, u *varcov1.Upgrade) {
	if len(u.GetBehind()) == 0 {
		return
	}
	say(w, "")
	say(w, "Level %d waits for:", u.Newest)
	for _, b := range u.Behind {
		say(w, "  %s", node.Behind{Name: b.Name, Region: bucket.Region(b.Region), Reason: b.Reason})
	}
}
