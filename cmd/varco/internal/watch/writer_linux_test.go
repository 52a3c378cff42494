package watch

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAWriterThatStallsIsWaitedFor(t *testing.T) {
	f := follow(t, write(t, filepath.Join(t.TempDir(), "f"), "old"))
	begin := func(half string) *os.File {
		file, err := os.Create(f.path)
		check(t, err)
		t.Cleanup(func() { file.Close() })
		_, err = file.WriteString(half)
		check(t, err)
		f.expect(openPolls - 1)
		return file
	}
	file := begin("half")
	_, err := file.WriteString(" and half")
	check(t, err)
	check(t, file.Close())
	f.expect(2*quietPolls, "half and half")

	begin("never closed")
	f.expect(quietPolls, "never closed")
}
