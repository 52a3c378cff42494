package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	defaultTimeout = 15 * time.Second
	// maxAnswerBytes has room for about a million overrides.
	maxAnswerBytes = 256 << 20
)

// remote is a command's way to a cluster, and to its own output.
type remote struct {
	addr    string
	timeout time.Duration
	output  format
	access  accessFlags

	conn        *grpc.ClientConn
	admin       varcov1.AdminClient
	out, errOut io.Writer
	// portOpen says whether something accepted the latest connection, be it a node or not.
	portOpen atomic.Bool
}

// remoteCommand makes cmd one that talks to a cluster, for at most timeout by default.
func remoteCommand(timeout time.Duration, cmd *cobra.Command, run func(ctx context.Context, r *remote, args []string) error) *cobra.Command {
	r := &remote{timeout: timeout}
	cmd.Flags().StringVar(&r.addr, "addr", defaultAddr(), "any node's gRPC port, as `HOST[:PORT]`; also read from VARCO_ADDR")
	cmd.Flags().Var(duration{&r.timeout}, "timeout", "how long to wait for the answer")
	r.output.register(cmd)
	r.access.register(cmd.Flags())
	cmd.ValidArgsFunction = r.complete
	if cmd.Flags().Lookup("region") != nil {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc("region", r.completeRegion))
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkEncoding(cmd, args); err != nil {
			return err
		}
		if err := r.connect(cmd); err != nil {
			return err
		}
		defer r.conn.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), r.timeout)
		defer cancel()
		return run(ctx, r, args)
	}
	return cmd
}

// connect readies r.conn, which dials at the first call.
func (r *remote) connect(cmd *cobra.Command) (err error) {
	r.addr, err = hostPort(r.addr)
	if err != nil {
		return err
	}
	options, err := r.access.dialOptions(r.addr)
	if err != nil {
		return err
	}
	r.conn, err = grpc.NewClient("passthrough:///"+r.addr, append(options,
		grpc.WithNoProxy(),
		grpc.WithContextDialer(r.dial),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)),
		grpc.WithUnaryInterceptor(r.explainFailure))...)
	r.admin, r.out, r.errOut = varcov1.NewAdminClient(r.conn), cmd.OutOrStdout(), cmd.ErrOrStderr()
	return err
}

func (r *remote) dial(ctx context.Context, addr string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	r.portOpen.Store(err == nil)
	return c, err
}

// defaultAddr follows serve's own variables, so that inside a node's container
// every command finds that node.
func defaultAddr() string {
	host := cmp.Or(os.Getenv("VARCO_BIND"), loopback)
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsUnspecified() {
		host = loopback
	}
	port := cmp.Or(os.Getenv("VARCO_GRPC_PORT"), strconv.Itoa(defaultGRPCPort))
	return cmp.Or(os.Getenv("VARCO_ADDR"), net.JoinHostPort(host, port))
}

func hostPort(addr string) (string, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		host, port = strings.Trim(addr, "[]"), strconv.Itoa(defaultGRPCPort)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.Contains(addr, "/") {
		return "", fmt.Errorf("--addr %s: give HOST[:PORT] of a node's gRPC port, such as %s:%d", addr, loopback, defaultGRPCPort)
	}
	return net.JoinHostPort(cmp.Or(host, loopback), port), nil
}

// explainFailure turns gRPC's errors into sentences.
func (r *remote) explainFailure(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	var reached peer.Peer
	err := invoke(ctx, method, request, response, conn, append(options, grpc.Peer(&reached))...)
	switch s := status.Convert(err); {
	case err == nil:
		return nil
	case s.Code() == codes.Unauthenticated:
		return refusal{code: s.Code(), text: s.Message() + ": give its file with --admin-token-file or --token-file, or for checks --api-token-file"}
	case reached.Addr == nil && s.Code() == codes.Unavailable && r.portOpen.Load():
		return fmt.Errorf("cannot talk to %s: it must be a node's gRPC port, and if that has TLS, give --tls-ca or --tls, and --tls-cert with --tls-key if it asks for a certificate\n(%s)", r.addr, s.Message())
	case reached.Addr == nil:
		return fmt.Errorf("no node answers at %s: start one with 'varco dev' or 'varco serve', or give a node's gRPC port with --addr\n(%s)", r.addr, s.Message())
	case s.Code() == codes.DeadlineExceeded && method == varcov1.Admin_Status_FullMethodName:
		return fmt.Errorf("%s did not answer in time: ask another node with --addr, or wait longer with --timeout", r.addr)
	case s.Code() == codes.DeadlineExceeded:
		return fmt.Errorf("%s did not answer in time, and the request may still take effect: look with 'varco status', or wait longer with --timeout", r.addr)
	default:
		return refusalOf(s)
	}
}

// print prints an answer as JSON, or else calls text. Either way it tells of a stale one.
func (r *remote) print(answer proto.Message, text func(w io.Writer)) error {
	if b, ok := answer.(*varcov1.Bucket); ok && b.Stale {
		say(r.errOut, "warning: this answer is stale: %s is out of touch with the bucket's owner, and tells what its own replica has", r.addr)
	} else if s, ok := answer.(interface{ GetStale() bool }); ok && s.GetStale() {
		r.warnStale()
	}
	if r.output.json() {
		return printJSON(r.out, apijson.AppendMessage(nil, answer))
	}
	text(r.out)
	return nil
}

func (r *remote) warnStale() {
	say(r.errOut, "warning: this answer is stale: %s is cut off, and tells what it last knew", r.addr)
}
