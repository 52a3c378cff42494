package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/varcov1"
)

// advise returns what to print of a command's failure, and what to do next. A node and the flag
// package name things in their own words, so their part of the text is replaced.
func advise(cmd *cobra.Command, err error) string {
	text := err.Error()
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return strings.Replace(text, invalid.Error(), invalidValue(invalid), 1)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		// In `varco bucket gte --replica` the mistake is the command, although the flag fails first.
		if rest := cmd.Flags().Args(); cmd.HasSubCommands() && len(rest) > 0 {
			return noSuchCommand(cmd, rest[0]).Error()
		}
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if near := nearest(unknown.GetSpecifiedName(), names); near != "" {
			return strings.Replace(text, unknown.Error(), unknown.Error()+"; did you mean --"+near+"?", 1)
		}
	}
	if r, ok := errors.AsType[refusal](err); ok {
		return strings.Replace(text, r.text, reword(cmd, r), 1)
	}
	return text
}

func invalidValue(e *pflag.InvalidValueError) string {
	problem := e.Unwrap().Error()
	number, isNumber := e.Unwrap().(*strconv.NumError) //nolint:errorlint // one that a flag of ours has wrapped is explained already
	switch f := e.GetFlag(); {
	case f.Name == "log-level":
		problem = "must be debug, info, warn or error"
	case f.Value.Type() == "bool":
		problem = "must be true or false"
	case f.Value.Type() == "uint16":
		problem = "must be a port, from 0 to 65535"
	case isNumber && number.Func == "ParseFloat":
		problem = "must be a number"
	case isNumber:
		problem = "must be a whole number in range"
	}
	return fmt.Sprintf("--%s %q: %s", e.GetFlag().Name, e.GetValue(), problem)
}

// reword returns a node's refusal in the words of the command line.
func reword(cmd *cobra.Command, r refusal) string {
	switch r.code {
	case codes.InvalidArgument:
		flag := strings.ReplaceAll(strings.TrimSuffix(r.field, "_at"), "_", "-")
		switch {
		case r.field == "limit" && parameterAt(cmd, 0) == "LIMIT":
			return r.cause + "\nRun 'varco policy show' for the limits"
		case r.field == "rights":
			return "--can: " + r.cause
		case r.field == "attributes" && parameterAt(cmd, 0) == "LIMIT":
			return r.cause + "\nName the subject after the limit, as NAME=VALUE"
		case r.reason == varcov1.ErrorReason_INVALID_FIELD && cmd.Flags().Lookup(flag) != nil:
			return "--" + flag + ": " + r.cause
		}
	case codes.NotFound:
		if r.reason == varcov1.ErrorReason_NO_POLICY {
			return r.cause + "\nGive it one with 'varco policy apply FILE'"
		}
		if strings.Contains(r.cause, "declares no part") {
			return r.cause + "\nRun 'varco policy parts' for those that there are"
		}
		if list, ok := map[string]string{"override": "override list", "policy": "policy history", "token": "token list"}[cmd.Parent().Name()]; ok {
			return r.cause + "\nRun 'varco " + list + "' for those that there are"
		}
		return r.cause
	case codes.Unavailable:
		if cmd.CommandPath() == "varco status" {
			return r.cause + "\nTry again in a moment, or ask another node with --addr"
		}
		return r.cause + "\nRun 'varco status' for what is degraded, and try again, or through another node with --addr"
	case codes.Unimplemented:
		return "the node does not know this request: compare 'varco version' with the nodes' own\n(" + r.text + ")"
	}
	return r.text
}

// nearest returns the name that a word may be a slip for, or nothing.
func nearest(word string, names []string) string {
	// Cobra exposes its edit distance only as suggestions among subcommands, so each name becomes one.
	all := &cobra.Command{SuggestionsMinimumDistance: min(2, (len(word)+1)/2)}
	for _, name := range names {
		all.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	if near := all.SuggestionsFor(word); len(near) > 0 {
		return near[0]
	}
	return ""
}

func noSuchCommand(parent *cobra.Command, word string) error {
	names := commandNames(parent)
	text := fmt.Sprintf("%s has no command %q: it has %s", parent.Name(), word, strings.Join(names, ", "))
	if !parent.HasParent() {
		text = fmt.Sprintf("there is no command %q: 'varco help' lists them", word)
	}
	if near := nearest(word, names); near != "" {
		text += fmt.Sprintf("\nDid you mean '%s %s'?", parent.CommandPath(), near)
	}
	return errors.New(text)
}

// required refuses to run cmd without each of some flags.
func required(cmd *cobra.Command, names ...string) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if i := slices.IndexFunc(names, func(name string) bool { return !cmd.Flags().Changed(name) }); i >= 0 {
			return usageError(cmd, fmt.Errorf("--%s is required", names[i]))
		}
		return nil
	}
}

// checkEncoding refuses arguments that are not UTF-8, which gRPC cannot send. File names may be anything.
func checkEncoding(cmd *cobra.Command, args []string) (err error) {
	check := func(what, text string) {
		if !utf8.ValidString(text) {
			err = fmt.Errorf("%s%q is not UTF-8: set the terminal's encoding, or convert it", what, text)
		}
	}
	for i, arg := range args {
		if name := parameterAt(cmd, i); name != "FILE" && name != "OLD" {
			check("", arg)
		}
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if kind, _ := pflag.UnquoteUsage(f); kind != "file" {
			check("--"+f.Name+" ", f.Value.String())
		}
	})
	return err
}
