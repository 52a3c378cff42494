package op

// The calls that search journals of denials. They need feature level 2.
const (
	// ReadJournal answers from the receiver's own.
	ReadJournal Kind = 40
	// GatherJournals answers from those of all of a region's members.
	GatherJournals Kind = 41
)
