package audit

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// actions has every action that an entry can have. A test compares it with the manual.
var actions = []string{
	"adaptive freeze", "adaptive resume", "ban lift", "bucket grant", "bucket reset", "bucket revoke", "node drain", "node remove",
	"override delete", "override set", "override sync", "policy apply", "policy rollback", "refund",
	"snapshot restore", "snapshot save", "token create", "token revoke",
}

// choosesAction reports whether q's action is a, or one of its words.
func (q *Query) choosesAction(a state.Action) bool {
	noun, verb, _ := strings.Cut(string(a), " ")
	return q.Action == "" || slices.Contains([]string{string(a), noun, verb}, strings.ToLower(q.Action))
}

// checkAction refuses an action that no entry can have, since an empty list would say that it never happened.
func (q *Query) checkAction() error {
	if slices.ContainsFunc(actions, func(a string) bool { return q.choosesAction(state.Action(a)) }) {
		return nil
	}
	return bucket.Invalid("action", "%q is no action; give one of these, or one word of it: %s", q.Action, strings.Join(actions, ", "))
}
