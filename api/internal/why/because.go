package why

import (
	"cmp"
	"strings"

	"github.com/varco-limiter/varco/api/varcov1"
)

// becauses says why a check was denied, by the name of its subreason, or without one by that of
// its reason. Each follows "denied 3 checks of tenant=acme at 14:05: ".
var becauses = map[string]string{
	"exhausted":   "the limit was used up",
	"too_large":   "the cost was more than the limit ever allows",
	"partitioned": "the bucket's owner was out of reach, and on_partition let no more through",
	"banned":      "it was banned for running into the limit",
	"blocked":     "an operator had blocked it",
	"spent":       "too little was left of a quota that does not renew",
	"over_share":  "it was over its fair share",
	"queued":      "the units were kept for checks that were waiting ahead of it",
	"queue_full":  "too many checks were waiting already",
}

// because names a reason that it has no words for, as one from a node of a later release may be.
func because(d *varcov1.Denial) string {
	name := cmp.Or(d.Subreason, d.Reason)
	text := cmp.Or(becauses[name], "the reason was "+strings.ReplaceAll(name, "_", " "))
	if d.Waiting && (name == "exhausted" || name == "over_share" || name == "queued") {
		return "it could not be served within its wait, since " + text
	}
	return text
}

// Because is the reason for a denial by itself, as the sentence about it has it.
func Because(d *varcov1.Denial) string { return because(d) }
