package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// htmlFlag is the value of --html.
type htmlFlag struct{ path string }

func (f *htmlFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.path, "html", "", "also write a report with charts to this `file`")
}

// check refuses, before the long work, a report that could not be written or that
// would destroy something: with `--html access.log*` the shell makes a log its name.
func (f *htmlFlag) check() error {
	if f.path == "" {
		return nil
	}
	if f.path == "-" {
		return errors.New("--html: standard output has the result; name a file for the report")
	}
	if _, err := os.Stat(filepath.Dir(f.path)); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	extension := strings.ToLower(filepath.Ext(f.path))
	if info, err := os.Stat(f.path); err == nil && (info.IsDir() || info.Size() > 0 && extension != ".html" && extension != ".htm") {
		return fmt.Errorf("--html: %s exists and is no .html file; name a file for the report", f.path)
	}
	return nil
}

func (f *htmlFlag) write(render func(io.Writer) error) error {
	if f.path == "" {
		return nil
	}
	var page bytes.Buffer
	if err := render(&page); err != nil {
		return err
	}
	if err := os.WriteFile(f.path, page.Bytes(), 0o666); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	return nil
}
