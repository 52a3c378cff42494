package envoy

import (
	"maps"
	"slices"
	"strings"
)

// envoyproxy/ratelimit knows a node only by its key and value joined with an underscore, and
// looks an entry up in the same way. So to it `key: plan_free` is also plan=free, and a star
// in a key is a wildcard. A policy keeps keys and values apart: this file carries over what it
// can of that, and warns of the rest.

func (n *node) joined() string {
	if n.Value == "" {
		return n.Key
	}
	return n.Key + "_" + n.Value
}

// actionKeys are those that Envoy's own actions send, which nobody means as a key and a value.
var actionKeys = []string{
	"remote_address", "masked_remote_address", "generic_key", "header_match", "query_match", "query_param", "source_cluster", "destination_cluster",
}

// maxUnderscores bounds the aliases of one key, each of which is as long as the key.
const maxUnderscores = 8

// readJoined gives siblings, and the nodes below them, their aliases and warnings.
func (r *report) readJoined(siblings []*node) {
	byKey, byJoined := map[string]*node{}, map[string]*node{}
	exact := map[Entry]bool{}
	for _, n := range slices.Backward(siblings) {
		byKey[n.Key], byJoined[n.joined()], exact[n.Entry] = n, n, n.exact()
	}
	keys := slices.Sorted(maps.Keys(byKey))
	for _, n := range siblings {
		switch first := byJoined[n.joined()]; {
		case strings.Contains(n.Key, "*"):
			r.warn(n.at, "key: the * in %.80q is not carried over as a wildcard, so this fits only that very key; write a descriptor for each key that it stood for", n.Key)
		case first != n:
			r.warn(n.at, "envoyproxy/ratelimit refuses this file, since it joins key and value with _ and the descriptor at %s is %.80q too; the policy keeps them apart",
				r.where(first.at), n.joined())
		case n.Value != "":
			if other := n.reachesInto(keys); other != "" {
				r.warn(n.at, "envoyproxy/ratelimit joins key and value with _, so %.80q can also take entries with the key %.80q, at %s; the policy keeps them apart",
					n.joined(), other, r.where(byKey[other].at))
			}
		}
		if n.Value == "" && strings.Count(n.Key, "_") > maxUnderscores {
			r.warn(n.at, "key: envoyproxy/ratelimit also reads %.80q as a key and a value joined with _; with so many, the policy does not", n.Key)
		} else if n.Value == "" {
			n.aliases = slices.DeleteFunc(splits(n.Key), func(e Entry) bool { return exact[e] })
		}
		r.readJoined(n.nodes)
	}
}

// splits returns the entries that join into a bare key.
func splits(key string) (entries []Entry) {
	if strings.Contains(key, "*") || slices.Contains(actionKeys, key) {
		return nil
	}
	for i := 1; i < len(key); i++ {
		if key[i] == '_' {
			entries = append(entries, Entry{key[:i], key[i+1:]})
		}
	}
	return entries
}

// reachesInto returns one of some sorted keys, other than its own, whose entries can join into
// what n stands for.
func (n *node) reachesInto(keys []string) string {
	start, _, _ := strings.Cut(n.joined(), "*")
	for i := range len(start) {
		if start[i] != '_' || i == len(n.Key) {
			continue
		}
		if _, found := slices.BinarySearch(keys, start[:i]); found {
			return start[:i]
		}
	}
	if i, _ := slices.BinarySearch(keys, start); n.wildcard() && i < len(keys) && strings.HasPrefix(keys[i], start) {
		return keys[i]
	}
	return ""
}
