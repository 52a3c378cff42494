package belong

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/varco-limiter/varco/bucket"
)

// noteName is the file in the data directory that has the record. The first release ignores it.
const noteName = "cluster"

// Disk is the node's data directory.
type Disk interface {
	Note(name string) (string, bool)
	WriteNote(name, text string) error
}

// record is what a node remembers of where it belongs.
type record struct {
	// Cluster is the one that it chose, until Logged says that its log has confirmed one.
	Cluster string `json:"cluster,omitempty"`
	Logged  bool   `json:"logged,omitempty"`
	// Founded is when this node founded the cluster, and Founders how many nodes that took.
	Founded  bucket.Instant `json:"founded,omitempty"`
	Founders int            `json:"founders,omitempty"`
	// Replaces is the cluster that this one was recovered from.
	Replaces string `json:"replaces,omitempty"`
	// Yields is the cluster that this one is a second founding of, and Rejoin where that was seen.
	Yields string   `json:"yields,omitempty"`
	Rejoin []string `json:"rejoin,omitempty"`
	// Former has the members that have left. The log forgets them, and one may yet found again.
	Former seats `json:"former,omitempty"`
}

// CheckDir refuses a data directory whose record is damaged. Opening the directory writes to it, so
// this comes first.
func CheckDir(path string) error {
	text, err := os.ReadFile(filepath.Join(path, noteName))
	if err == nil {
		_, err = decode(string(text))
		return err
	}
	return nil // It has no record, or opening it will say what is wrong.
}

func load(disk Disk) (record, error) {
	text, ok := disk.Note(noteName)
	if !ok {
		return record{}, nil
	}
	return decode(text)
}

func decode(text string) (r record, _ error) {
	err := json.Unmarshal([]byte(text), &r)
	if err != nil {
		return record{}, fmt.Errorf("the file %q in the data directory is damaged (%w): remove it, and the node goes by its log", noteName, err)
	}
	return r, nil
}

func (r *record) encode() string {
	text, _ := json.Marshal(r) // It has only numbers and strings.
	return string(text) + "\n"
}

// learn takes the cluster that the log has, if any. Only a recovery changes that, and it is the
// operator's word that this side is the region: it founded nothing, and yields to nobody.
func (r *record) learn(logged string) {
	switch {
	case logged == "":
	case !r.Logged:
		r.Cluster, r.Logged = logged, true
	case logged != r.Cluster:
		*r = record{Cluster: logged, Logged: true, Replaces: r.Cluster}
	}
}
