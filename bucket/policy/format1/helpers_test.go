package format1_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"testing"
)

func read(t testing.TB, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// unzipped returns the JSON of a compiled form, which no release of Go changes.
func unzipped(t testing.TB, form []byte) []byte {
	t.Helper()
	unzipper, err := gzip.NewReader(bytes.NewReader(form))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(unzipper)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func zipped(text []byte) []byte {
	var form bytes.Buffer
	zipper := gzip.NewWriter(&form)
	_, _ = zipper.Write(text)
	_ = zipper.Close()
	return form.Bytes()
}
