package op

import (
	"encoding/json"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
)

// Origin is what only the sender of a change to a bucket knows of its entry in the audit trail. The
// owner writes the rest.
//
// It travels in the place of the Payload, which a request with draws has no other use for. So it
// can be sent to any peer: one of the first release ignores it.
type Origin struct {
	// ID is the same when the op is sent again.
	ID   state.AuditID `json:"id"`
	By   state.Actor   `json:"by"`
	Note string        `json:"note,omitempty"`
	// Grant has the details of a grant, which a region keeps from feature level 2.
	Grant bucket.CreditDetails `json:"grant,omitzero"`
}

// NewOrigin returns the origin of a new change.
func NewOrigin(by state.Actor, note string) *Origin {
	return &Origin{ID: state.NewAuditID(), By: by, Note: note}
}

func (o *Op) appendPayload(to []byte) []byte {
	if o.Origin == nil {
		return wire.Bytes(to, o.Payload)
	}
	encoded, _ := json.Marshal(o.Origin) // It has no field that can fail to encode.
	return wire.Bytes(to, encoded)
}

func (o *Op) readPayload(r *wire.Reader) {
	payload := r.Bytes()
	if len(o.Draws) == 0 || len(payload) == 0 {
		o.Payload = append([]byte(nil), payload...)
		return
	}
	o.Origin = new(Origin)
	if err := json.Unmarshal(payload, o.Origin); err != nil {
		r.Fail()
	}
}
