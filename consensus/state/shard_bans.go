package state

import "github.com/varco-limiter/varco/bucket"

// Bans calls each with every ban that the shard's records remember, whether or not it is in force.
// The shard is locked meanwhile.
func (s *Shard) Bans(each func(bucket.Key, bucket.Ban)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records.Bans(each)
}
