package owner

// Listed returns how many buckets are in o's tables.
func (o *Owner) Listed() (n int) {
	for i := range o.partitions {
		p := &o.partitions[i]
		p.mu.Lock()
		n += p.table.Len()
		p.mu.Unlock()
	}
	return n
}
