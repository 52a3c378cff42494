package load

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/api/client"
)

// maxNamed is how many subjects have their names made in advance, so that the busiest cost no
// allocation.
const maxNamed = 1 << 16

// connectClient shares one client among the workers, as an application would.
func connectClient(p *Plan) (func(worker int) caller, func(), error) {
	c, err := client.New(client.Config{Addrs: p.Addrs, Token: p.Access.Token, TLS: p.Access.TLS, Timeout: p.Timeout, Blocks: p.Mode == Blocks})
	if err != nil {
		return nil, nil, err
	}
	t := &p.Traffic
	common := client.Request{Cost: t.Cost}
	names := make([][]string, len(t.Per))
	for i, name := range t.Per {
		common.Attributes = append(common.Attributes, client.Attribute{Name: name})
		for subject := range min(t.Subjects, maxNamed) {
			names[i] = append(names[i], string(appendSubject(nil, name, subject)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Attributes)) {
		common.Attributes = append(common.Attributes, client.Attribute{Name: name, Value: t.Attributes[name]})
	}
	for unit, count := range t.Units {
		common.Units = append(common.Units, client.Amount{Unit: unit, Count: count})
	}
	return func(int) caller {
		own := common
		// The spare room keeps another worker's attributes off this one's cache lines.
		own.Attributes = append(make([]client.Attribute, 0, len(common.Attributes)+4), common.Attributes...)
		return &clientCaller{client: c, request: own, names: names}
	}, func() { c.Close() }, nil
}

type clientCaller struct {
	client  *client.Client
	request client.Request
	names   [][]string // by attribute, then by subject
}

func (c *clientCaller) call(subjects []uint64) (counts Counts, err error) {
	for i, names := range c.names {
		if a := &c.request.Attributes[i]; subjects[0] < uint64(len(names)) {
			a.Value = names[subjects[0]]
		} else {
			var value [32]byte
			a.Value = string(appendSubject(value[:0], a.Name, subjects[0]))
		}
	}
	d, err := c.client.Check(context.Background(), c.request)
	if err != nil {
		if errors.Is(err, client.ErrInvalid) || errors.Is(err, client.ErrForbidden) {
			err = invalid{err.Error()}
		}
		return counts, err
	}
	counts.count(d.Allowed, d.Degraded, len(d.Limits) > 0)
	if d.FromBlock {
		counts.FromBlocks++
	}
	return counts, nil
}

func (*clientCaller) close() {}
