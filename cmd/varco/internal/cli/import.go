package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/envoy"
)

func importCommand() *cobra.Command {
	var (
		from    string
		options envoy.Options
	)
	cmd := &cobra.Command{
		Use:   "import --from envoy PATH...",
		Short: "Print the policy that equals the files of envoyproxy/ratelimit",
		Long: `Print the policy that answers Envoy as the files of envoyproxy/ratelimit do. A PATH is a file, or
a directory of .yaml and .yml files. What cannot be carried over is named on standard error, with
its file and line. Exit 1, printing no policy, if a file has a mistake. It needs no cluster.`,
		Example: `  varco policy import --from envoy ratelimit/config > policy.yaml`,
		Args:    arguments(1, many),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if !strings.EqualFold(from, "envoy") {
				return usageError(cmd, errors.New("--from must be envoy, for the files of envoyproxy/ratelimit"))
			}
			found := configFiles{cmd: cmd}
			for _, path := range paths {
				before := len(found.files)
				if err := found.add(path, 0); err != nil {
					return fmt.Errorf("cannot import: %w", err)
				}
				if len(found.files) == before {
					return fmt.Errorf("cannot import: %s has no .yaml or .yml file", path)
				}
			}
			source, warnings, err := envoy.Import(found.files, options)
			if err != nil {
				return fmt.Errorf("cannot import:\n%w", err)
			}
			for _, w := range warnings {
				say(cmd.ErrOrStderr(), "%s:%d: warning: %s", w.File, w.Line, w.Text)
			}
			_, err = cmd.OutOrStdout().Write(source)
			return err
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the `format` of the files: envoy")
	cmd.Flags().BoolVar(&options.MergeDomains, "merge-domains", false, "let several files share a domain, as MERGE_DOMAIN_CONFIG does")
	return cmd
}

// maxImportDepth ends a loop of symbolic links.
const maxImportDepth = 8

// configFiles gathers what is to be imported.
type configFiles struct {
	cmd   *cobra.Command
	files []envoy.File
}

// add reads a path that was named, or one that lies some levels below it.
func (c *configFiles) add(path string, depth int) error {
	info, err := os.Stat(path)
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case path == "-":
	case err != nil:
		return err
	case info.IsDir():
		return c.addDirectory(path, depth)
	case depth > 0 && (extension != ".yaml" && extension != ".yml" || !info.Mode().IsRegular()):
		say(c.cmd.ErrOrStderr(), "%s: warning: left out, since it is not a .yaml or .yml file; name it to import it", path)
		return nil
	}
	if len(c.files) == policy.MaxLimits {
		return fmt.Errorf("there are more than %d files", policy.MaxLimits)
	}
	file, name, err := open(c.cmd, path)
	if err != nil {
		return err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, envoy.MaxFileBytes+1))
	c.files = append(c.files, envoy.File{Name: name, Source: source})
	return err
}

func (c *configFiles) addDirectory(path string, depth int) error {
	if depth == maxImportDepth {
		return fmt.Errorf("%s is more than %d directories deep; does a symbolic link lead back up?", path, maxImportDepth)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case err != nil:
		case strings.HasPrefix(name, ".."): // a mounted ConfigMap has each file again under these
		case strings.HasPrefix(name, "."):
			say(c.cmd.ErrOrStderr(), "%s: warning: left out, since it is hidden; name it to import it", filepath.Join(path, name))
		default:
			err = c.add(filepath.Join(path, name), depth+1)
		}
	}
	return err
}
