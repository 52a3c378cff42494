// Package cli is the varco command: its flags, its wiring and what it prints.
package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
)

// exitCode is an error that has been reported already.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// Run runs one command line and returns its exit code.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	dropServiceLinks()
	// The buffer keeps the first failure to write, so that no print needs a check.
	out := bufio.NewWriter(stdout)
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(out)
	root.SetErr(stderr)
	cmd, err := root.ExecuteC()
	if failed := out.Flush(); failed != nil {
		err = failed
	}
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	fmt.Fprintln(stderr, "varco:", printableLines(advise(cmd, err)))
	// These say something else with 1.
	switch cmd.Name() {
	case "check":
		return exitCheckFailed
	case "probe":
		return exitProbeFailed
	case "diff":
		if slices.Contains(args, "--exit-code") || cmd.Flags().Changed("exit-code") { // A bad flag ends the parsing.
			return exitDiffFailed
		}
	}
	return 1
}

// flush shows what a command has printed so far.
func flush(cmd *cobra.Command) {
	_ = cmd.OutOrStdout().(*bufio.Writer).Flush() // Run reports a failure
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "varco",
		Short: "Varco is a rate limiter that runs as a peer-to-peer cluster",
		Example: `  varco dev
  varco check ip=203.0.113.7 method=POST path=/login`,
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.ArbitraryArgs,
		RunE:          helpOrRefuse,
	}
	root.SetFlagErrorFunc(usageError)
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run nodes:", []*cobra.Command{devCommand(), serveCommand(), keygenCommand(), webhookCommand(), recoverCommand(), versionCommand()}},
		{"Use a cluster:", []*cobra.Command{checkCommand(), statusCommand(), topCommand(), probeCommand(), healthCommand(), waitCommand(), bucketCommand(), overrideCommand(), banCommand(), armsCommand(), adaptiveCommand(), nodeCommand(), snapshotCommand(), tokenCommand(), auditCommand(), usageCommand(), whyCommand(), benchCommand()}},
		{"Work on a policy:", []*cobra.Command{policyCommand(), replayCommand(), calibrateCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, cmd := range section.commands {
			cmd.GroupID = section.title
			root.AddCommand(cmd)
		}
	}
	addHelp(root)
	return root
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}, RunE: helpOrRefuse}
	cmd.AddCommand(commands...)
	return cmd
}

// helpOrRefuse runs a command that only holds others. Cobra would take a misspelt
// one for a request for help, and succeed.
func helpOrRefuse(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	return noSuchCommand(cmd, args[0])
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nRun '%s --help' for more", err, useLine(cmd), cmd.CommandPath())
}

// many is no upper bound for arguments.
const many = -1

func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			needed := slices.DeleteFunc(parameters(cmd), func(p parameter) bool { return p.optional })
			return usageError(cmd, fmt.Errorf("%s is missing", needed[len(args)].name))
		}
		if most != many && len(args) > most {
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}
