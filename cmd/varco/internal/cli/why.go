package cli

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/varcov1"
)

// whyTimeout allows for nodes and regions that do not answer.
const whyTimeout = 30 * time.Second

func whyCommand() *cobra.Command {
	var request varcov1.WhyRequest
	cmd := &cobra.Command{
		Use:   "why [NAME=VALUE...]",
		Short: "Say why a subject was denied",
		Long: "Say which limits denied a subject within the last seven days, how often and on what terms, beside the changes made to it. " +
			"Every node of every region is asked. With no time, the answer is about the last hour.",
		Example: `  varco why tenant=acme --at "2027-01-04 14:05"
  varco why tenant=acme --at "yesterday 2pm" --timezone Europe/Rome
  varco why user=ada ip=203.0.113.7 --since 2d`,
		Args: arguments(0, many),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.At, "at", "", "the five minutes on either side of this `time`, or the whole of a date")
	flags.StringVar(&request.Since, "since", "", "from this `time`, or this long ago (90m, 2d)")
	flags.StringVar(&request.Until, "until", "", "up to this `time`, spelt as --since is")
	flags.StringVar(&request.Timezone, "timezone", "", "the `zone` of the times that you give and get, such as Europe/Rome or +01:00; UTC if a time names none")
	flags.StringVar(&request.Limit, "limit", "", "only the limit of this `name`, in which * is any text")
	flags.StringVar(&request.Subject, "subject", "", "the subject with this `hash`, in place of attributes")
	return remoteCommand(whyTimeout, cmd, func(ctx context.Context, r *remote, args []string) (err error) {
		request.Attributes, err = attributesOf(args)
		if err != nil {
			return err
		}
		answer, err := varcov1.NewDenialsClient(r.conn).Why(ctx, &request)
		if err != nil {
			return err
		}
		return r.print(answer, func(w io.Writer) { printSentences(w, answer.Sentences) })
	})
}

// printSentences sets the timeline, the hints and the warnings apart. Warnings are part of the
// answer, and go with it into a ticket.
func printSentences(w io.Writer, sentences []*varcov1.WhySentence) {
	paragraphs := map[string]int{"denial": 1, "change": 1, "hint": 2, "warning": 3}
	for i, s := range sentences {
		if i > 0 && paragraphs[s.Kind] != paragraphs[sentences[i-1].Kind] {
			say(w, "")
		}
		say(w, "%s", s.Text)
	}
}
