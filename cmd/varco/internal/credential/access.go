package credential

import (
	"context"
	"crypto/tls"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Access is what a caller needs to get into a node. The zero Access is plain text
// without a token.
type Access struct {
	Token string
	TLS   *tls.Config
}

// DialOptions returns a's for gRPC.
func (a Access) DialOptions() []grpc.DialOption {
	transport := insecure.NewCredentials()
	if a.TLS != nil {
		transport = credentials.NewTLS(a.TLS)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	if a.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + a.Token}))
	}
	return options
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
