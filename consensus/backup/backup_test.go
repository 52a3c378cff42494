package backup

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

var summary = Summary{Region: "roma", Node: "a", At: time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), Buckets: 3}

func fileOf(t testing.TB, parts ...string) []byte {
	var file bytes.Buffer
	err := Write(&file, summary, func(w io.Writer) (err error) {
		for _, part := range parts {
			_, err = io.WriteString(w, part)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestAFileGivesBackWhatWasWritten(t *testing.T) {
	parts := []string{"head", "", strings.Repeat("x", 2*FrameBytes+1), "tail"}
	r, err := Open(bytes.NewReader(fileOf(t, parts...)))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(r); err != nil || string(got) != strings.Join(parts, "") || r.Summary != summary {
		t.Errorf("%d bytes and %+v: %v", len(got), r.Summary, err)
	}
}

func TestEveryDamageIsFound(t *testing.T) {
	file := fileOf(t, "one\n", "two")
	refused := func(what string, at int, damaged []byte) {
		if _, err := Verify(bytes.NewReader(damaged)); !IsFault(err) {
			t.Errorf("%s at %d: %v", what, at, err)
		}
	}
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		refused("a flipped bit", i, flipped)
		refused("a cut", i, file[:i])
	}
	refused("a second file", len(file), bytes.Repeat(file, 2))
}

func TestARefusalNamesItsCause(t *testing.T) {
	file, broken := fileOf(t, "state"), errors.New("the disk is gone")
	newer := bytes.Clone(file)
	newer[len(magic)] = state.Format + 1
	for want, from := range map[error]io.Reader{
		ErrForeign:           strings.NewReader("limits: []"),
		errCutShort:          bytes.NewReader(file[:len(file)-1]),
		state.ErrNewerFormat: bytes.NewReader(newer),
		broken:               io.MultiReader(bytes.NewReader(file[:40]), iotest.ErrReader(broken)),
	} {
		if _, err := Verify(from); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestASaveThatFailsGivesNoWholeFile(t *testing.T) {
	var file bytes.Buffer
	broken := errors.New("the policy changed")
	err := Write(&file, summary, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 2*FrameBytes))
		return broken
	})
	if _, verdict := Verify(&file); !errors.Is(err, broken) || !errors.Is(verdict, errCutShort) {
		t.Errorf("%v, then %v", err, verdict)
	}
}

func TestNeitherSidePassesTheLimit(t *testing.T) {
	f := &framer{to: io.Discard, written: MaxBytes - 1}
	_, last := f.Write([]byte("x"))
	if _, past := f.Write([]byte("x")); last != nil || !errors.Is(past, ErrTooLarge) {
		t.Errorf("writing: %v, then %v", last, past)
	}
	for room, want := range map[int64]error{5: nil, 4: ErrTooLarge} {
		r, _ := Open(bytes.NewReader(fileOf(t, "state")))
		r.read = MaxBytes - room
		if _, err := io.ReadAll(r); !errors.Is(err, want) {
			t.Errorf("reading with room for %d: %v", room, err)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(fileOf(f, "state"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := Verify(bytes.NewReader(file)); err != nil && !IsFault(err) {
			t.Error(err)
		}
	})
}
