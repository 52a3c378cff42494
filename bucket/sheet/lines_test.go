package sheet

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestNoByteOfALineIsSearchedTwice(t *testing.T) {
	var s splitter
	data := []byte("abcdef\n")
	_, _, _ = s.line(data[:4], false)
	data[1] = '\n' // Only a second search would find it.
	if advance, _, _ := s.line(data, false); advance != len(data) {
		t.Errorf("the line ends after %d bytes, want %d", advance, len(data))
	}
}

func TestLinesThatComeAByteAtATime(t *testing.T) {
	long := strings.Repeat("x", 5000)
	lines, err := NewLines(iotest.OneByteReader(strings.NewReader(long + "\r\na\rb\n\nlast")))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{long, "a", "b", "", "last"} {
		if got, ok := lines.Next(); !ok || got.Text != want {
			t.Fatalf("got %.20q, %v, want %.20q", got.Text, ok, want)
		}
	}
}
