// Package credential reads the files of tokens and certificates. No error of its
// own quotes their content.
package credential

import (
	"errors"
	"fmt"
	"strings"

	"github.com/varco-limiter/varco/cmd/varco/internal/watch"
)

const (
	// MaxFileBytes has room for a system's whole bundle of authorities.
	MaxFileBytes = 4 << 20

	maxTokens     = 64
	maxTokenBytes = 4096
)

// ParseTokens reads one token from each line that is not empty or a # comment.
func ParseTokens(content []byte) (tokens []string, err error) {
	for _, line := range strings.FieldsFunc(strings.TrimPrefix(string(content), "\uFEFF"), func(r rune) bool { return r == '\n' || r == '\r' }) {
		switch token := strings.TrimSpace(line); {
		case token == "" || token[0] == '#':
		case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, fmt.Errorf("token %d has a space or a character outside ASCII: put one token on each line, and save the file as UTF-8", len(tokens)+1)
		case len(token) > maxTokenBytes:
			return nil, fmt.Errorf("token %d has over %d characters", len(tokens)+1, maxTokenBytes)
		case len(tokens) == maxTokens:
			return nil, fmt.Errorf("it has over %d tokens", maxTokens)
		default:
			tokens = append(tokens, token)
		}
	}
	if len(tokens) == 0 {
		return nil, errors.New("it has no token: make one with 'varco keygen FILE'")
	}
	return tokens, nil
}

// ReadToken returns the token that a client sends: the file's first.
func ReadToken(path string) (string, error) {
	content, err := read(path)
	if err != nil {
		return "", err
	}
	tokens, err := ParseTokens(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return tokens[0], nil
}

func read(path string) ([]byte, error) { return watch.New(path, MaxFileBytes).Read() }
