package state

import (
	"bytes"
	"testing"
)

func TestAPreparationThatEndsAfterItsEntryKeepsNothing(t *testing.T) {
	m := NewMachine()
	snapshot, err := m.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := snapshot.Write(&file); err != nil {
		t.Fatal(err)
	}
	for _, abandon := range []bool{false, true} {
		m := NewMachine()
		piece := &Upload{ID: "late", Data: file.Bytes()}
		if abandon {
			piece.Data = piece.Data[:4]
		}
		m.takePiece(m.View(), piece)
		if abandon {
			m.takePiece(m.View(), &Upload{ID: piece.ID, Abandon: true})
		}
		m.prepared.upload.follow(piece)
		if m.prepared.upload.soFar.Load() != nil {
			t.Errorf("it is kept; abandoned: %v", abandon)
		}
	}
}
