// Package tokens creates and revokes named tokens. The replicated state has only their hashes, and
// package regions carries those between regions. Who may ask for which token is for the API to judge.
package tokens

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// A name has no capitals, so that two which sound the same in an audit trail are the same.
var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.@+-]{0,63}$`)

// Token is a named token, without its secret.
type Token struct {
	Hash   rights.Hash
	Name   string
	Rights rights.Set
	Limits rights.Scope
	// Expires is zero for never.
	Expires, Created time.Time
	// By is the name of whoever created it.
	By string
}

func (t Token) expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// describe is for the audit trail.
func (t Token) describe() string {
	text := fmt.Sprintf("id %s, can %s", t.Hash.ID(), strings.Join(t.Rights.Names(), ","))
	if t.Limits.Confined() {
		text += ", limits " + strings.Join(t.Limits, ",")
	}
	if !t.Expires.IsZero() {
		text += ", until " + t.Expires.UTC().Format(time.RFC3339)
	}
	return text
}

func tokenOf(hash rights.Hash, t state.Token) Token {
	token := Token{Hash: hash, Name: t.Name, Rights: t.Rights, Limits: t.Limits, Created: t.Created.Time(), By: t.By}
	if t.Expires != 0 {
		token.Expires = t.Expires.Time()
	}
	return token
}

// Service administers tokens through one node.
type Service struct {
	Replica *replica.Replica
	Upgrade *upgrade.Tracker
	Peers   rpc.Client
}

// List returns the tokens that have not been revoked, in order of name.
func (s *Service) List() (all []Token) {
	for hash, t := range s.Replica.View().Tokens.Live {
		all = append(all, tokenOf(hash, t))
	}
	slices.SortFunc(all, func(a, b Token) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Created.Compare(b.Created), slices.Compare(a.Hash[:], b.Hash[:]))
	})
	return all
}

// Created is a new token.
type Created struct {
	Token Token
	// Secret is what its holder sends. Nothing keeps it.
	Secret string
	// Unconfirmed names the nodes that may not have it yet.
	Unconfirmed []string
}

// Create makes a token with the name, rights, limits, expiry and creator of t.
func (s *Service) Create(ctx context.Context, t Token) (Created, error) {
	now := s.Replica.ClockTime()
	switch {
	case !validName.MatchString(t.Name):
		return Created{}, bucket.Invalid("name", "must be up to 64 small letters, digits and _ . @ + -, such as support-desk")
	case t.expired(now):
		return Created{}, bucket.Invalid("expires_at", "has passed already")
	}
	if err := s.changeable(); err != nil {
		return Created{}, err
	}
	secret := rights.NewToken()
	create := &state.CreateToken{
		Hash:  rights.HashOf(secret),
		Token: state.Token{Name: t.Name, Rights: t.Rights, Limits: t.Limits, Created: bucket.At(now), By: t.By},
	}
	if !t.Expires.IsZero() {
		create.Expires = bucket.At(t.Expires)
	}
	change := &state.ChangeTokens{Revoke: s.inTheWayOf(t.Name, now), Create: create}
	made := tokenOf(create.Hash, create.Token)
	entry := state.AuditEntry{Action: "token create", Target: t.Name, After: made.describe()}
	result, err := s.Replica.Change(ctx, state.Command{Tokens: change}, entry)
	switch {
	case err != nil:
		return Created{}, err
	case result.Refusal == state.NameTaken:
		return Created{}, bucket.Invalid("name", "another token is named %s: choose another name, or revoke that one first", t.Name)
	case result.Refusal != "":
		return Created{}, bucket.Invalid("token", "there are %d already, which is the most: revoke one first", state.MaxTokens)
	}
	serial := s.Replica.View().Tokens.Live[create.Hash].Serial
	return Created{Token: made, Secret: secret, Unconfirmed: s.spread(ctx, news{Serials: []state.Serial{serial}})}, nil
}

// inTheWayOf returns the expired tokens that have a new one's name, or take its room. Until then an
// expired token stays, so that its holder is told why it is refused.
func (s *Service) inTheWayOf(name string, now time.Time) (hashes []rights.Hash) {
	all := s.List()
	for _, t := range all {
		if t.expired(now) && (t.Name == name || len(all) >= state.MaxTokens) {
			hashes = append(hashes, t.Hash)
		}
	}
	return hashes
}

// Revoke ends tokens for good, and names the nodes that may still accept them.
func (s *Service) Revoke(ctx context.Context, hashes []rights.Hash) (unconfirmed []string, _ error) {
	if err := s.changeable(); err != nil {
		return nil, err
	}
	revoked := news{Revoked: hashes}
	var names, were []string
	for _, hash := range hashes {
		if t, live := s.Replica.View().Tokens.Live[hash]; live {
			revoked.Serials = append(revoked.Serials, t.Serial)
			names, were = append(names, t.Name), append(were, tokenOf(hash, t).describe())
		}
	}
	entry := state.AuditEntry{Action: "token revoke", Target: strings.Join(slices.Compact(names), ", "), Before: strings.Join(were, "; and ")}
	result, err := s.Replica.Change(ctx, state.Command{Tokens: &state.ChangeTokens{Revoke: hashes}}, entry)
	if err != nil {
		return nil, err
	}
	if result.Refusal != "" {
		return nil, fail.NotFound("the token has been revoked already")
	}
	return s.spread(ctx, revoked), nil
}

func (s *Service) changeable() error {
	if err := s.Replica.Writable(); err != nil {
		return err
	}
	if err := s.Upgrade.Require("a named token", state.Level2, upgrade.ThisRegion); err != nil {
		return err
	}
	return regions.MayChangeTokens(s.Replica.View())
}
