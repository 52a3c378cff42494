package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/cmd/varco/internal/daemon"
	"github.com/varco-limiter/varco/node/secret"
)

func keygenCommand() *cobra.Command {
	var ifMissing bool
	cmd := &cobra.Command{
		Use:   "keygen [FILE...]",
		Short: "Make a secret for --secret-file, or a token",
		Long:  "Print a new secret, or write one to each file, which only its owner can read. No file is ever overwritten.",
		Example: `  varco keygen varco.secret admin.token
  varco keygen --if-missing /secret/varco.secret    # safe on every start`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				paths = []string{"-"}
			}
			for _, path := range paths {
				if err := keygen(cmd.OutOrStdout(), path, ifMissing); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&ifMissing, "if-missing", false, "succeed quietly if FILE holds a secret already")
	return cmd
}

func keygen(out io.Writer, path string, ifMissing bool) error {
	text := secret.New().Text()
	if path == "-" {
		_, err := out.Write(text)
		return err
	}
	switch err := writeNew(path, text); {
	case err == nil:
		say(out, "Wrote %s. Give every node a copy.", path)
		return nil
	case !errors.Is(err, fs.ErrExist):
		return fmt.Errorf("cannot write %s: %w", path, err)
	case !ifMissing:
		return fmt.Errorf("%s exists, and nodes may depend on it: remove it first, or pass --if-missing to keep it", path)
	}
	_, err := daemon.ReadSecret(path)
	return err
}

// writeNew creates path with mode 0600, whole or not at all, so that a node or a
// second keygen that starts beside this one never reads half a secret.
func writeNew(path string, content []byte) error {
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist // even where the directory is read-only
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".varco-keygen-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), path)
}
