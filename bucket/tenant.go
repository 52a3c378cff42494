package bucket

import "fmt"

// Tenant is whose share of a fair limit a draw comes out of: 64 bits of the subject that the
// limit's `by` attributes would make. Zero is every request that lacks them.
type Tenant uint64

func (t Tenant) String() string { return fmt.Sprintf("%016x", uint64(t)) }

// Tenant returns s as a tenant.
func (s Subject) Tenant() Tenant { return Tenant(s.Hi) }

// Weight is the size of a tenant's share, against the others of its priority.
type Weight int

// Priority says who is served first: the higher. Below zero is background work, which gets
// only what the others leave unused.
type Priority int

// The ranges of both. A weight starts at 1, and a priority at -MaxPriority.
const (
	MaxWeight   Weight   = 1000
	MaxPriority Priority = 100
)

// CanBeFair reports whether a limit of this algorithm can be shared among tenants.
func (a Algorithm) CanBeFair() bool { return a == TokenBucket || a == Concurrency }
