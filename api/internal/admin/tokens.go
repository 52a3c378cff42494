package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// CreateToken makes a token with no more than the caller's has.
func (s *Service) CreateToken(ctx context.Context, r *varcov1.CreateTokenRequest) (*varcov1.CreateTokenResponse, error) {
	caller := access.CallerOf(ctx)
	wanted, err := readToken(r)
	if err != nil {
		return nil, err
	}
	if err := outranks(caller.Identity, wanted, "create"); err != nil {
		return nil, err
	}
	if !caller.Expires.IsZero() && (wanted.Expires.IsZero() || wanted.Expires.After(caller.Expires)) {
		return nil, access.Forbid("the token %s expires at %s, so it cannot create one that lasts longer", caller.Name, caller.Expires.UTC().Format(time.RFC3339))
	}
	wanted.By = caller.Name
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	created, err := s.Node.CreateToken(ctx, wanted)
	s.audit(ctx, "token create", err, append([]any{"name", wanted.Name, "rights", wanted.Rights.String(), "limits", wanted.Limits.String()}, fields(r, "expires_at")...)...)
	if err != nil {
		return nil, err
	}
	return &varcov1.CreateTokenResponse{
		Token: created.Secret, Created: s.tokenOf(created.Token), Unconfirmed: created.Unconfirmed, Warnings: s.doubts(caller.Identity, wanted),
	}, nil
}

func readToken(r *varcov1.CreateTokenRequest) (t node.Token, err error) {
	t.Name = strings.ToLower(r.Name)
	t.Rights, err = rights.Parse(r.Rights...)
	if err != nil {
		return t, bucket.Invalid("rights", "%v", err)
	}
	if t.Rights == 0 {
		return t, bucket.Invalid("rights", "must have at least one of %s", rights.All)
	}
	t.Limits, err = rights.ParseScope(r.Limits)
	if err != nil {
		return t, bucket.Invalid("limits", "%v", err)
	}
	t.Expires, err = expiry(r.ExpiresAt)
	return t, err
}

// outranks refuses a caller who lacks any right or limit of the token that it would create or revoke.
func outranks(caller access.Identity, t node.Token, verb string) error {
	if lacking := t.Rights &^ caller.Rights; lacking != 0 {
		return access.Forbid("the token %s cannot %s one with rights that it lacks: %s", caller.Name, verb, lacking)
	}
	if !caller.Limits.Includes(t.Limits) {
		return access.Forbid("the token %s is confined to the limits %s, so it can %s only tokens that are confined within those", caller.Name, caller.Limits, verb)
	}
	return nil
}

// doubts says how a new token may not do what its creator meant.
func (s *Service) doubts(caller access.Identity, t node.Token) (warnings []string) {
	if caller.Tokenless() {
		warnings = append(warnings, "this node has no token file, so any program on its machine can still do everything by sending no token: start it with --admin-token-file")
	}
	if t.Limits.Confined() && t.Rights.Has(rights.Operate) {
		warnings = append(warnings, "nodes and snapshots belong to no limit, so operate gives nothing to a token that is confined to limits")
	}
	var names []string
	if p := s.Node.Policy(); p != nil {
		for _, l := range p.Limits {
			names = append(names, l.Name)
		}
		for _, part := range p.Parts { // A team gets its token before it has any limit.
			names = append(names, limitsOfPart(part.Name))
		}
	}
	for _, pattern := range t.Limits {
		if !slices.ContainsFunc(names, rights.Scope{pattern}.Covers) {
			warnings = append(warnings, fmt.Sprintf("%s matches no limit of the policy in force", pattern))
		}
	}
	return warnings
}

// ListTokens lists the tokens that the caller may know of.
func (s *Service) ListTokens(ctx context.Context, _ *varcov1.ListTokensRequest) (*varcov1.ListTokensResponse, error) {
	response := &varcov1.ListTokensResponse{Stale: s.Node.Stale()}
	for _, t := range s.tokensSeenBy(ctx) {
		response.Tokens = append(response.Tokens, s.tokenOf(t))
	}
	return response, nil
}

// tokensSeenBy leaves out the tokens whose patterns could name a limit that the caller must not know of.
func (s *Service) tokensSeenBy(ctx context.Context) []node.Token {
	own := access.CallerOf(ctx).Limits
	return slices.DeleteFunc(s.Node.Tokens(), func(t node.Token) bool { return !own.Includes(t.Limits) })
}

// RevokeToken ends a token that has no more than the caller's.
func (s *Service) RevokeToken(ctx context.Context, r *varcov1.RevokeTokenRequest) (*varcov1.RevokeTokenResponse, error) {
	name, response := strings.ToLower(r.Name), new(varcov1.RevokeTokenResponse)
	if name == "" {
		return nil, bucket.Invalid("name", "is required")
	}
	var hashes []rights.Hash
	for _, t := range s.tokensSeenBy(ctx) {
		switch {
		case t.Name == name:
			if err := outranks(access.CallerOf(ctx).Identity, t, "revoke"); err != nil {
				return nil, err
			}
			hashes, response.Revoked = append(hashes, t.Hash), append(response.Revoked, s.tokenOf(t))
		case t.By == name:
			response.CreatedTokens = append(response.CreatedTokens, t.Name)
		}
	}
	if hashes == nil && s.Node.Stale() {
		return nil, &node.Error{Kind: node.ErrUnavailable, Cause: fmt.Errorf("this node knows no token named %.64q, but it is cut off: ask another", name)}
	}
	if hashes == nil {
		return nil, notFound("no token is named %.64q", name)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	unconfirmed, err := s.Node.RevokeTokens(ctx, hashes...)
	s.audit(ctx, "token revoke", err, "name", name)
	if err != nil {
		return nil, err
	}
	response.Unconfirmed = unconfirmed
	return response, nil
}

func (s *Service) tokenOf(t node.Token) *varcov1.NamedToken {
	named := &varcov1.NamedToken{
		Name: t.Name, Id: t.Hash.ID(), Rights: t.Rights.Names(), Limits: t.Limits, CreatedAt: timestamppb.New(t.Created), CreatedBy: t.By,
	}
	if !t.Expires.IsZero() {
		named.ExpiresAt, named.Expired = timestamppb.New(t.Expires), !s.Node.Now().Before(t.Expires)
	}
	return named
}
