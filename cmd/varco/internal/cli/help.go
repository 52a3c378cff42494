package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varco-limiter/varco/node"
)

// helpWidth is where the text of a flag wraps.
const helpWidth = 110

// addHelp gives every command of a finished tree its help and its completion.
func addHelp(root *cobra.Command) {
	root.Version = node.Version()
	root.SetVersionTemplate("varco {{.Version}}\n")
	root.SetHelpCommand(helpCommand())
	root.InitDefaultHelpCmd()
	root.AddCommand(completionCommand())
	root.SetUsageFunc(printUsage)
	walk(root, addCompletion)
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// helpCommand stands in for cobra's, which succeeds for a command that does not exist.
func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND...]",
		Short:   "Show a command's help",
		Example: `  varco help bucket grant`,
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, _ := cmd.Root().Find(args)
			if len(rest) > 0 && topic.HasSubCommands() {
				return noSuchCommand(topic, rest[0])
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			topic, _, _ := cmd.Root().Find(args)
			return commandNames(topic), cobra.ShellCompDirectiveNoFileComp
		},
	}
}

func commandNames(parent *cobra.Command) (names []string) {
	for _, sub := range parent.Commands() {
		if !sub.Hidden {
			names = append(names, sub.Name())
		}
	}
	return names
}

// examples returns a command's own, or for a group the first of each of its commands.
func examples(cmd *cobra.Command) string {
	if cmd.Example != "" {
		return cmd.Example
	}
	var firsts []string
	for _, sub := range cmd.Commands() {
		first, _, _ := strings.Cut(examples(sub), "\n")
		firsts = append(firsts, first)
	}
	return strings.Join(firsts, "\n")
}

func printUsage(cmd *cobra.Command) error {
	w := cmd.OutOrStderr()
	fmt.Fprintf(w, "Usage:\n  %s\n\nExamples:\n%s\n", useLine(cmd), examples(cmd))
	other := &cobra.Group{Title: "Commands:"}
	if len(cmd.Groups()) > 0 {
		other.Title = "Other:"
	}
	for _, section := range append(slices.Clip(cmd.Groups()), other) {
		var t table
		for _, sub := range cmd.Commands() {
			if !sub.Hidden && sub.GroupID == section.ID {
				t.row(fmt.Sprintf("  %-*s", sub.NamePadding(), sub.Name()), sub.Short)
			}
		}
		if len(t.rows) > 0 {
			fmt.Fprintf(w, "\n%s\n", section.Title)
			t.print(w)
		}
	}
	if cmd.HasSubCommands() {
		fmt.Fprintf(w, "\nRun '%s COMMAND --help' for more.\n", cmd.CommandPath())
		return nil
	}
	for _, title := range []string{ownFlags, kafkaSection, connectionFlags} {
		flags := pflag.NewFlagSet(title, pflag.ContinueOnError)
		flags.SortFlags = false
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "help" && sectionOf(cmd, f) == title {
				flags.AddFlag(f)
			}
		})
		if flags.HasAvailableFlags() {
			fmt.Fprintf(w, "\n%s\n%s", title, flags.FlagUsagesWrapped(helpWidth))
		}
	}
	return nil
}

func useLine(cmd *cobra.Command) string {
	if cmd.HasSubCommands() {
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.UseLine()
}

// A command's help lists the flags that many commands share apart, so that its own stand out.
const (
	ownFlags        = "Flags:"
	kafkaSection    = "Kafka:"
	connectionFlags = "Reaching a node:"
)

func sectionOf(cmd *cobra.Command, f *pflag.Flag) string {
	switch connects := cmd.Flags().Lookup("addr") != nil; {
	case strings.HasPrefix(f.Name, "kafka-"):
		return kafkaSection
	case connects && (f.Name == "addr" || f.Name == "timeout" || strings.HasPrefix(f.Name, "tls") || strings.HasSuffix(f.Name, "-token-file")):
		return connectionFlags
	}
	return ownFlags
}

// A parameter is one word in capitals of a command's Use.
type parameter struct {
	name              string
	optional, repeats bool
}

// parameters reads the arguments out of "grant LIMIT [NAME=VALUE...] --units N".
func parameters(cmd *cobra.Command) (all []parameter) {
	words := strings.Fields(cmd.Use)
	for i := 1; i < len(words); i++ {
		word := strings.Trim(words[i], "[]")
		if strings.HasPrefix(word, "--") {
			i++ // and its value
			continue
		}
		name, repeats := strings.CutSuffix(word, "...")
		all = append(all, parameter{name, word != words[i], repeats})
	}
	return all
}

// parameterAt returns the name of the argument at an index, or nothing past the last.
func parameterAt(cmd *cobra.Command, i int) string {
	switch all := parameters(cmd); {
	case i < len(all):
		return all[i].name
	case len(all) > 0 && all[len(all)-1].repeats:
		return all[len(all)-1].name
	}
	return ""
}
