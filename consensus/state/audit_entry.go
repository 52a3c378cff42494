package state

import (
	"cmp"
	"math/rand/v2"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

// Actor is who made a change, and from where.
type Actor struct {
	// Name is a token's. In brackets it is something else, such as "(policy file)".
	Name string `json:"name,omitempty"`
	// From is the sender's address, and Certificate the subject of its TLS certificate.
	From        string `json:"from,omitempty"`
	Certificate string `json:"certificate,omitempty"`
	// Node is the one that was asked, in Region.
	Node   string        `json:"node,omitempty"`
	Region bucket.Region `json:"region,omitempty"`
}

// Action is a kind of change. It is spelt as the command that makes it, such as "policy apply".
type Action string

// The actions that an owner carries out.
const (
	ActionGrant  Action = "bucket grant"
	ActionRevoke Action = "bucket revoke"
	ActionLift   Action = "ban lift"
	ActionReset  Action = "bucket reset"
	ActionRefund Action = "refund"
)

// AuditID names an entry before it is in the log. However often an ID arrives, a trail has it once.
type AuditID uint64

// NewAuditID returns a random ID.
func NewAuditID() AuditID { return AuditID(rand.Uint64()) }

// AuditEntry is one change in the audit trail. It never has the value of a subject's attribute, or a
// token. Once it is in a trail, it is not written to.
type AuditEntry struct {
	ID AuditID `json:"id"`
	// At is when the change was committed. The trail sets it.
	At     bucket.Instant `json:"at,omitempty"`
	By     Actor          `json:"by"`
	Action Action         `json:"action"`
	// Limit is the name of the limit that was changed, and Subject the hash of whom it was changed for.
	Limit   string `json:"limit,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Target is what was changed if that is neither: a node, a token, a part of the policy.
	Target string `json:"target,omitempty"`
	// Before and After are for people to read. Before is empty for what did not exist, and After
	// for what no longer does.
	Before  string        `json:"before,omitempty"`
	After   string        `json:"after,omitempty"`
	Note    string        `json:"note,omitempty"`
	Details []AuditDetail `json:"details,omitempty"`
	// Restored says that the entry came from a backup of another cluster.
	Restored bool `json:"restored,omitempty"`
}

// actorName is empty for no entry.
func (e *AuditEntry) actorName() string {
	if e == nil {
		return ""
	}
	return clipText(e.By.Name)
}

// AuditDetail is one line about a change. Whoever may know of a limit may read the lines about it,
// even in an entry that is otherwise hidden from them.
type AuditDetail struct {
	Limit string `json:"limit,omitempty"`
	Text  string `json:"text,omitempty"`
	// Subject, Before and After take the place of Text for one of the many subjects that a sync changed.
	Subject string `json:"subject,omitempty"`
	Before  string `json:"before,omitempty"`
	After   string `json:"after,omitempty"`
}

// AuditPosition orders the entries of all regions. Later entries of a region come after all that it
// had, so a position stays good while its trail grows and shrinks.
type AuditPosition struct {
	At bucket.Instant `json:"at"`
	ID AuditID        `json:"id"`
}

// Position returns e's place in the order.
func (e *AuditEntry) Position() AuditPosition { return AuditPosition{e.At, e.ID} }

// Compare orders positions from the oldest.
func (p AuditPosition) Compare(other AuditPosition) int {
	return cmp.Or(cmp.Compare(p.At, other.At), cmp.Compare(p.ID, other.ID))
}

// Every replica must cut and weigh an entry alike, so a change to these needs a feature level.
const (
	// maxAuditText bounds each text of an entry.
	maxAuditText = 1 << 10
	// maxAuditDetails bounds the details of an entry together, in bytes.
	maxAuditDetails = 256 << 10
	// entryWeight and detailWeight stand for the memory that each takes beside its texts.
	entryWeight, detailWeight = 256, 32
)

func (e *AuditEntry) texts() []*string {
	return []*string{
		&e.By.Name, &e.By.From, &e.By.Certificate, &e.By.Node, (*string)(&e.By.Region), (*string)(&e.Action),
		&e.Limit, &e.Subject, &e.Target, &e.Before, &e.After, &e.Note,
	}
}

// Bytes is what e counts for against a trail's size.
func (e *AuditEntry) Bytes() int {
	total := entryWeight
	for _, text := range e.texts() {
		total += len(*text)
	}
	for _, d := range e.Details {
		total += d.bytes()
	}
	return total
}

func (d AuditDetail) bytes() int {
	return detailWeight + len(d.Limit) + len(d.Text) + len(d.Subject) + len(d.Before) + len(d.After)
}

// clip cuts e down to the bounds, and marks where it did.
func (e *AuditEntry) clip() {
	for _, text := range e.texts() {
		*text = clipText(*text)
	}
	total := 0
	for i, d := range e.Details {
		e.Details[i] = AuditDetail{
			Limit: clipText(d.Limit), Text: clipText(d.Text),
			Subject: clipText(d.Subject), Before: clipText(d.Before), After: clipText(d.After),
		}
		total += e.Details[i].bytes()
		if total > maxAuditDetails {
			e.Details = append(e.Details[:i:i], AuditDetail{Text: "…"})
			return
		}
	}
}

func clipText(text string) string {
	if len(text) <= maxAuditText {
		return text
	}
	return strings.ToValidUTF8(text[:maxAuditText-len("…")], "") + "…"
}
