package ring

import (
	"errors"
	"slices"

	"github.com/hashicorp/memberlist"
)

func newKeyring(keys [][]byte) (*memberlist.Keyring, error) {
	if keys == nil {
		return nil, nil
	}
	return memberlist.NewKeyring(keys, keys[0])
}

// SetKeys replaces Config.Keys, which must have had some. Call it from one goroutine.
func (g *Gossip) SetKeys(keys [][]byte) (err error) {
	for _, key := range keys {
		err = errors.Join(err, g.keyring.AddKey(key))
	}
	if err != nil {
		return err
	}
	if len(g.keyring.GetKeys()) > len(keys) {
		// Removing any key but the last would shift the rest under a packet's eyes, so
		// those that stay go to the front.
		for _, key := range slices.Backward(keys[1:]) {
			err = errors.Join(err, g.keyring.UseKey(key))
		}
	}
	err = errors.Join(err, g.keyring.UseKey(keys[0]))
	for _, key := range slices.Backward(g.keyring.GetKeys()[len(keys):]) {
		err = errors.Join(err, g.keyring.RemoveKey(key))
	}
	return err
}
