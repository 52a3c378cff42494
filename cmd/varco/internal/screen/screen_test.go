package screen

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAFrameCoversTheScreenAndNoMore(t *testing.T) {
	page := func(w io.Writer, _ int) { fmt.Fprint(w, "fits\nnön ci sta\n") }
	for height, want := range map[int]string{1: "fits", 2: "fits|nön…", 4: "fits|nön…||"} {
		if got := frame(page, 4, height); got != home+clearLine+strings.ReplaceAll(want, "|", "\r\n"+clearLine) {
			t.Errorf("%d lines: got %q, want %q", height, got, want)
		}
	}
}

func TestShowLeavesTheScreenEvenWhileALookHangs(t *testing.T) {
	out, err := os.Create(t.TempDir() + "/out")
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	ctx, cancel := context.WithCancel(t.Context())
	looks := 0
	err = Show(ctx, out, out, time.Millisecond, func(context.Context) Page {
		looks++
		if looks == 3 {
			cancel()
			<-t.Context().Done()
		}
		look := looks
		return func(w io.Writer, height int) { fmt.Fprintf(w, "look %d of %d", look, height) }
	})
	shown, _ := os.ReadFile(out.Name())
	if text := string(shown); err != nil || !strings.HasPrefix(text, enter) || !strings.Contains(text, "look 2 of 24") || !strings.HasSuffix(text, leave) {
		t.Errorf("%v, and it wrote %q", err, text)
	}
}

func TestOnlySomeKeysQuit(t *testing.T) {
	for _, key := range quitKeys {
		keys := strings.NewReader("x \x1b[A" + string(key))
		awaitQuit(io.MultiReader(keys, readerFunc(func() { t.Errorf("%q did not quit", key) })))
	}
	asked := false
	awaitQuit(io.MultiReader(strings.NewReader("x \x1b[A"), readerFunc(func() { asked = true })))
	if !asked {
		t.Error("another key quit")
	}
}

// A readerFunc is called in place of a read.
type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}
