package state

import (
	"encoding/json"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// AppendAudit encodes an entry for a [Part], which must have the record of the bucket that it is
// about. A later commit may carry it again, and it still counts once. It needs level 2.
func AppendAudit(to []byte, e *AuditEntry) []byte {
	encoded, _ := json.Marshal(e) // It has no field that can fail to encode.
	return wire.Bytes(to, encoded)
}

func readAudit(encoded []byte) (entries []*AuditEntry, _ error) {
	r := wire.Read(encoded)
	for r.More() {
		e := new(AuditEntry)
		if err := decodeJSON(r.Bytes(), e); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, r.End()
}

// auditPart keeps the entries of a part that was accepted.
func (m *Machine) auditPart(p *Part, at bucket.Instant) error {
	entries, err := readAudit(p.Audit)
	for _, e := range entries {
		m.trail.add(e, at)
	}
	return err
}
