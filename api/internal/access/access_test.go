package access

import "testing"

func TestWhoMayDoWhat(t *testing.T) {
	const a, c = "admin token", "api token"
	// Each word is one sender: without a token, with a wrong one, with the API token, and
	// with the admin token. Its letters are what it may do: check, refund, administer.
	for _, node := range []struct {
		loopback   bool
		admin, api []string
		may        [4]string
	}{
		{true, nil, nil, [4]string{"cra", "cra", "cra", "cra"}},
		{false, nil, nil, [4]string{"c", "c", "c", "c"}},
		{true, []string{a}, nil, [4]string{"c", "c", "c", "cra"}},
		{false, []string{"old", a}, nil, [4]string{"c", "c", "c", "cra"}},
		{true, nil, []string{c}, [4]string{"", "", "cr", ""}},
		{false, nil, []string{c, "old"}, [4]string{"", "", "cr", ""}},
		{false, []string{a}, []string{c}, [4]string{"", "", "cr", "cra"}},
		{true, []string{""}, []string{""}, [4]string{}},
	} {
		gate := &Gate{Loopback: node.loopback}
		gate.SetAdminTokens(node.admin)
		gate.SetAPITokens(node.api)
		for _, page := range []bool{false, true} {
			var got, want [4]string
			for i, token := range []string{"", a[:5], c, a} {
				for letter, need := range []Need{Check, Refund, Administer} {
					if gate.Admit(need, Credentials{Token: token, Page: page}) == nil {
						got[i] += "cra"[letter : letter+1]
					}
				}
				// A page gets in only by a token that this node has.
				if !page || token == c && node.api != nil || token == a && node.admin != nil {
					want[i] = node.may[i]
				}
			}
			if got != want {
				t.Errorf("%+v, from a page: %v: got %q", node, page, got)
			}
		}
	}
}

func TestAdmitAllocatesNothing(t *testing.T) {
	var gate Gate
	gate.SetAPITokens([]string{"token"})
	if n := testing.AllocsPerRun(10, func() { _ = gate.Admit(Check, Credentials{Token: Bearer("Bearer token")}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
