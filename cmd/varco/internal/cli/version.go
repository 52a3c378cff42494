package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

func versionCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show this binary's version, feature level, data format and peer protocol",
		Example: `  varco version
  varco version --output json`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			w, platform := cmd.OutOrStdout(), runtime.GOOS+"/"+runtime.GOARCH
			if output.json() {
				return printValue(w, struct {
					Version  string     `json:"version"`
					Level    node.Level `json:"level"`
					Format   int        `json:"format"`
					Protocol int        `json:"protocol"`
					Go       string     `json:"go"`
					Platform string     `json:"platform"`
				}{node.Version(), state.NewestLevel, node.Format, node.Protocol, runtime.Version(), platform})
			}
			say(w, "varco %s", node.Version())
			var t table
			t.row("Feature level", state.NewestLevel)
			t.row("Data format", node.Format)
			t.row("Peer protocol", node.Protocol)
			t.row("Built with", runtime.Version()+" for "+platform)
			t.print(w)
			return nil
		},
	}
	output.register(cmd)
	return cmd
}
