package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
)

func TestStatusDoesNotAdviseItself(t *testing.T) {
	root, status, other := &cobra.Command{Use: "varco"}, statusCommand(), &cobra.Command{Use: "top"}
	root.AddCommand(status, other)
	for cmd, want := range map[*cobra.Command]bool{status: false, other: true} {
		advice := reword(cmd, refusal{code: codes.Unavailable, cause: "it is loading its data"})
		if strings.Contains(advice, "varco status") != want || !strings.Contains(advice, "loading") {
			t.Errorf("%s says: %s", cmd.Name(), advice)
		}
	}
}
