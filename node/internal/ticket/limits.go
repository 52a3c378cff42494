package ticket

import "github.com/varco-limiter/varco/consensus/state"

// Limits names the limits of a sealed ticket's parts. A ticket that is not valid has none.
func Limits(v *state.View, sealed string) (names []string) {
	t, err := Open(v.Key, sealed)
	if err != nil {
		return nil
	}
	for _, part := range t.Parts {
		if l := v.Policies.Known(part.Key.Limit); l != nil {
			names = append(names, l.Name)
		}
	}
	return names
}
