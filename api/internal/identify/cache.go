package identify

import (
	"crypto/sha256"
	"maps"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// maxMemoryBytes holds about 80,000 tokens of three short claims.
	maxMemoryBytes = 32 << 20
	shards         = 32
	// What an entry takes beside its values, with a map's empty slots.
	entryBytes, attributeBytes = 224, 48
)

type digest = [sha256.Size]byte

// verified is what one token was found to give.
type verified struct {
	attributes []bucket.Attribute
	keys       *keySet
	until      time.Time
}

// holds reports whether v still stands under these keys at this time. The zero value never does.
func (v verified) holds(keys *keySet, now time.Time) bool {
	return v.keys == keys && now.Before(v.until)
}

func (v verified) bytes() int {
	n := entryBytes
	for _, a := range v.attributes {
		n += attributeBytes + len(a.Value)
	}
	return n
}

// A tokenCache spares a signature check for each request. Only good tokens enter, so
// forgeries cannot push them out. The zero value is empty.
type tokenCache [shards]shard

type shard struct {
	mu     sync.RWMutex
	tokens map[digest]verified
	bytes  int
}

func (m *tokenCache) recall(hash digest) verified {
	s := &m[hash[0]%shards]
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.tokens[hash]
}

// remember makes room by forgetting at random, which costs a token one more check.
func (m *tokenCache) remember(hash digest, v verified) {
	s := &m[hash[0]%shards]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokens == nil {
		s.tokens = map[digest]verified{}
	}
	s.forget(hash)
	for other := range s.tokens {
		if s.bytes+v.bytes() <= maxMemoryBytes/shards {
			break
		}
		s.forget(other)
	}
	s.tokens[hash] = v
	s.bytes += v.bytes()
}

func (s *shard) forget(hash digest) {
	if v, ok := s.tokens[hash]; ok {
		s.bytes -= v.bytes()
		delete(s.tokens, hash)
	}
}

// sweep forgets what no longer holds.
func (m *tokenCache) sweep(keys *keySet, now time.Time) {
	for i := range m {
		s := &m[i]
		s.mu.Lock()
		before := len(s.tokens)
		for hash, v := range s.tokens {
			if !v.holds(keys, now) {
				s.forget(hash)
			}
		}
		if len(s.tokens) < before/2 {
			s.tokens = maps.Collect(maps.All(s.tokens)) // a map never shrinks by itself
		}
		s.mu.Unlock()
	}
}
