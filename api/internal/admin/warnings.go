package admin

import (
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

func warningsOf(w node.Warnings) *varcov1.Warnings {
	if w.Fired == 0 && len(w.Channels) == 0 {
		return nil
	}
	all := &varcov1.Warnings{Waiting: int64(w.Waiting), MaxWaiting: int64(w.Most), Fired: w.Fired, Expired: w.Expired}
	for _, c := range w.Channels {
		all.Channels = append(all.Channels, &varcov1.WarningChannel{
			Name: string(c.Name), Courier: c.Courier, Waiting: int64(c.Waiting), OldestMs: c.Oldest.Milliseconds(),
			Delivered: c.Delivered, Failed: c.Failed, Cause: c.Cause,
		})
	}
	return all
}
