package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/node/secret"
)

func keygenCommand() *cobra.Command {
	var ifMissing bool
	cmd := &cobra.Command{
		Use:   "keygen [FILE]",
		Short: "Make a secret for --secret-file",
		Long:  "Print a new secret, or write it to a file that only its owner can read. No file is ever overwritten.",
		Example: `  varco keygen varco.secret
  varco keygen --if-missing /secret/varco.secret    # safe on every start`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text := secret.New().Text()
			if len(args) == 0 || args[0] == "-" {
				_, err := cmd.OutOrStdout().Write(text)
				return err
			}
			path := args[0]
			switch err := writeNew(path, text); {
			case err == nil:
				say(cmd.OutOrStdout(), "Wrote %s. Give every node a copy, with --secret-file.", path)
				return nil
			case !errors.Is(err, fs.ErrExist):
				return fmt.Errorf("cannot write %s: %w", path, err)
			case !ifMissing:
				return fmt.Errorf("%s exists, and nodes may depend on it: remove it first, or pass --if-missing to keep it", path)
			}
			_, err := readSecret(path)
			return err
		},
	}
	cmd.Flags().BoolVar(&ifMissing, "if-missing", false, "succeed quietly if FILE holds a secret already")
	return cmd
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
