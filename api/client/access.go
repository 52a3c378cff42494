package client

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// dialOptions ends with the caller's own, which therefore win.
func (cfg *Config) dialOptions() (options []grpc.DialOption, _ error) {
	if cfg.TLS != nil {
		options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(cfg.TLS)))
	}
	// So that a file's content will do, with its line end.
	token := strings.TrimSpace(strings.TrimPrefix(cfg.Token, "\uFEFF"))
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("varco: Config.Token must be one token, of ASCII characters without spaces")
	}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + token}))
	}
	return append(options, cfg.DialOptions...), nil
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
