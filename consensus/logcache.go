package consensus

import (
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// The cache has to cover what is in flight, so that replication and a follower's replica do not
// read back what was just written.
const (
	cachedEntries = 64
	cachedBytes   = 4 << 20
)

// logCache keeps the log's last entries in memory. Raft's own cache counts only entries, which
// here differ a thousandfold in size.
type logCache struct {
	raft.LogStore

	mu sync.RWMutex
	// last has entries with consecutive indexes, and bytes is the size of their data.
	last  []*raft.Log
	bytes int
}

func (c *logCache) GetLog(index uint64, into *raft.Log) error {
	if entry := c.find(index); entry != nil {
		*into = *entry
		return nil
	}
	return c.LogStore.GetLog(index, into)
}

func (c *logCache) find(index uint64) *raft.Log {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.last) == 0 || index < c.last[0].Index || index > c.last[len(c.last)-1].Index {
		return nil
	}
	return c.last[index-c.last[0].Index]
}

func (c *logCache) StoreLog(entry *raft.Log) error { return c.StoreLogs([]*raft.Log{entry}) }

func (c *logCache) StoreLogs(entries []*raft.Log) error {
	if err := c.LogStore.StoreLogs(entries); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range entries {
		if n := len(c.last); n > 0 && c.last[n-1].Index+1 != entry.Index {
			c.last, c.bytes = nil, 0 // A snapshot has taken the place of those between.
		}
		c.last, c.bytes = append(c.last, entry), c.bytes+len(entry.Data)
	}
	old := 0
	for ; len(c.last)-old > cachedEntries || c.bytes > cachedBytes; old++ {
		c.bytes -= len(c.last[old].Data)
	}
	c.last = slices.Delete(c.last, 0, old)
	return nil
}

func (c *logCache) DeleteRange(from, to uint64) error {
	c.mu.Lock()
	c.last, c.bytes = nil, 0
	c.mu.Unlock()
	return c.LogStore.DeleteRange(from, to)
}
