package node

import (
	"errors"

	"github.com/varco-limiter/varco/node/secret"
)

// SetSecret replaces Config.Secret on a running node, as one step of a rotation. Call it
// from one goroutine.
func (n *Node) SetSecret(s secret.Secret) error {
	if n.secret == nil {
		return errors.New("a node that started without a secret cannot take one")
	}
	if err := n.secret.Replace(s); err != nil {
		return err
	}
	return n.gossip.SetKeys(s.GossipKeys())
}
