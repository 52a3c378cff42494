package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// destructive makes cmd ask before it runs, unless it is given --yes. It is for
// whatever no other command can undo. The question may refuse the arguments.
func destructive(cmd *cobra.Command, question func(args []string) (string, error)) *cobra.Command {
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	// Before RunE, so that the time to answer is no part of --timeout.
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		text, err := question(args)
		if err != nil || *yes {
			return err
		}
		// VARCO_ADDR may name another cluster than the one in mind.
		if addr := cmd.Flags().Lookup("addr"); addr != nil {
			text = fmt.Sprintf("Through %s: %s", addr.Value, text)
		}
		return confirm(cmd, text)
	}
	return cmd
}

// confirm asks only at a terminal: a script's input may stay open and silent for ever.
func confirm(cmd *cobra.Command, question string) error {
	question = printableLines(question)
	if in, ok := cmd.InOrStdin().(*os.File); !ok || !term.IsTerminal(int(in.Fd())) {
		return fmt.Errorf("%s\nThere is no terminal to ask at, so nothing changed: pass --yes to go ahead", question)
	}
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	typed := bufio.NewScanner(cmd.InOrStdin())
	if !typed.Scan() {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	if answer := strings.ToLower(strings.TrimSpace(typed.Text())); answer != "y" && answer != "yes" {
		return errors.New("nothing changed: answer y, or pass --yes")
	}
	return nil
}

// whose names the subject of a question, as it was typed.
func whose(attributes []string) (string, error) {
	if len(attributes) == 0 {
		return "the shared bucket", nil
	}
	_, err := attributesOf(attributes)
	return printable(strings.Join(attributes, " ")), err
}
