package state

import "github.com/varco-limiter/varco/bucket"

// Keys fills into with the keys of the records from a slot on, and returns as many as there
// were. A walk in such steps may miss a record that a sweep moves meanwhile.
func (s *Shard) Keys(from bucket.Slot, into []bucket.Key) []bucket.Key {
	s.mu.Lock()
	defer s.mu.Unlock()
	into = into[:max(min(len(into), s.records.Len()-int(from)), 0)]
	for i := range into {
		into[i] = s.records.Key(from + bucket.Slot(i))
	}
	return into
}

// Len returns how many buckets have a record.
func (s *Shard) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records.Len()
}
