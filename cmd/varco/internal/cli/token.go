package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/rights"
)

func tokenCommand() *cobra.Command {
	return group("token", "Give a person, a team or a program a token with only the rights that it needs",
		tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
}

func tokenCreateCommand() *cobra.Command {
	var (
		request varcov1.CreateTokenRequest
		expires expiry
	)
	cmd := &cobra.Command{
		Use:   "create NAME --can RIGHTS",
		Short: "Make a token, and print it this once",
		Long: `Make a token that works on every node of every region. It is printed once, alone on
standard output. The nodes keep only its hash.

  check     decide checks, reservations and charges
  refund    give units back
  read      see status, traffic, the policy, buckets, overrides and the audit trail
  support   grant credit, reset buckets, and set and delete overrides
  policy    apply and roll back the policy, and freeze adaptive limits
  operate   drain and remove nodes, save and restore snapshots, and take profiles
  tokens    create, list and revoke tokens that have no more than this one`,
		Example: `  varco token create desk --can read,support --limits 'plan*' --expires 90d > desk.token
  varco token create checkout --can check,refund`,
		Args: arguments(1, 1),
	}
	cmd.Flags().StringSliceVar(&request.Rights, "can", nil, "its `RIGHTS`, with commas between them")
	cmd.Flags().StringSliceVar(&request.Limits, "limits", nil, "confine it to the limits whose names match these `PATTERNS`, in which * is any text")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("can", cobra.FixedCompletions(rights.All.Names(), cobra.ShellCompDirectiveNoFileComp)))
	expires.register(cmd)
	remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		if len(request.Rights) == 0 {
			return usageError(cmd, fmt.Errorf("--can is required: choose from %s", rights.All))
		}
		// A script's empty variable must not make a token for every limit.
		if cmd.Flags().Changed("limits") && len(request.Limits) == 0 {
			return usageError(cmd, errors.New("--limits is empty: give a pattern, or leave it out for every limit"))
		}
		request.Name, request.ExpiresAt = args[0], expires.at
		made, err := varcov1.NewTokensClient(r.conn).CreateToken(ctx, &request)
		if err != nil {
			return err
		}
		for _, warning := range made.Warnings {
			say(r.errOut, "warning: %s", warning)
		}
		if len(made.Unconfirmed) > 0 {
			say(r.errOut, "warning: these nodes may refuse the token until they catch up: %s", strings.Join(made.Unconfirmed, ", "))
		}
		return r.print(made, func(w io.Writer) { say(w, "%s", made.Token) })
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions // The name is a new one.
	return cmd
}

func tokenListCommand() *cobra.Command {
	return remoteCommand(defaultTimeout, &cobra.Command{
		Use:     "list",
		Short:   "List the tokens, without their secrets",
		Example: `  varco token list`,
		Args:    arguments(0, 0),
	}, func(ctx context.Context, r *remote, _ []string) error {
		list, err := varcov1.NewTokensClient(r.conn).ListTokens(ctx, &varcov1.ListTokensRequest{})
		if err != nil {
			return err
		}
		return r.print(list, func(w io.Writer) { printTokens(w, list.Tokens) })
	})
}

func printTokens(w io.Writer, tokens []*varcov1.NamedToken) {
	if len(tokens) == 0 {
		say(w, "No named tokens.")
		return
	}
	var t table
	t.row("NAME", "ID", "CAN", "LIMITS", "EXPIRES", "CREATED", "BY")
	for _, token := range tokens {
		expires := moment(token.ExpiresAt)
		if token.Expired {
			expires += " (expired)"
		}
		limits := cmp.Or(strings.Join(token.Limits, ","), "(all)")
		t.row(token.Name, token.Id, strings.Join(token.Rights, ","), limits, expires, moment(token.CreatedAt), token.CreatedBy)
	}
	t.print(w)
}

func tokenRevokeCommand() *cobra.Command {
	cmd := remoteCommand(defaultTimeout, &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a token for good, in every region",
		Example: `  varco token revoke desk --yes`,
		Args:    arguments(1, 1),
	}, func(ctx context.Context, r *remote, args []string) error {
		ended, err := varcov1.NewTokensClient(r.conn).RevokeToken(ctx, &varcov1.RevokeTokenRequest{Name: args[0]})
		if err != nil {
			return err
		}
		if len(ended.Unconfirmed) > 0 {
			say(r.errOut, "warning: these nodes may accept the token until they are back in touch: %s", strings.Join(ended.Unconfirmed, ", "))
		}
		return r.print(ended, func(w io.Writer) {
			for _, token := range ended.Revoked {
				say(w, "Revoked the token %s (%s).", token.Name, token.Id)
			}
			if len(ended.CreatedTokens) > 0 {
				say(w, "The tokens that it created still work: %s.", strings.Join(ended.CreatedTokens, ", "))
			}
		})
	})
	return destructive(cmd, func(args []string) (string, error) {
		return fmt.Sprintf("Revoke the token %s? Whatever uses it is refused from then on.", printable(args[0])), nil
	})
}
