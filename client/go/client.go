// Package octavo is a client for the Octavo int8 inference server.
//
//	client, err := octavo.NewClient("127.0.0.1:8001")
//	outputs, err := client.Infer(ctx, "digits", map[string]octavo.Tensor{"image": image})
//
// A call takes its deadline from its context. Every error has a gRPC status, which status.Code
// reads; it is InvalidArgument also for what this package refuses.
package octavo

import (
	"context"
	"crypto/tls"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
)

// Every call may safely be repeated. UNAVAILABLE is a lost connection or a server shutting down,
// and gRPC answers CANCELLED to a call that arrives in the instant when a server stops.
const serviceConfig = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"methodConfig": [{
		"name": [{}],
		"retryPolicy": {
			"maxAttempts": 5,
			"initialBackoff": "0.05s",
			"maxBackoff": "1s",
			"backoffMultiplier": 3,
			"retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"]
		}
	}]
}`

// repeatOnce covers what gRPC does not retry: a call whose reply has begun. Only the replies of these
// methods are long enough to be cut short.
func repeatOnce(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	long := []string{"ModelInfer", "Run", "Embed", "Rerank", "Classify"}
	if status.Code(err) == codes.Unavailable && slices.Contains(long, path.Base(method)) {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	return err
}

// Client is a connection to a server, or to its replicas in turn. It is safe for concurrent use.
type Client struct {
	conn *grpc.ClientConn
}

// WithTLS turns on TLS. A nil config trusts the system's certificate authorities.
func WithTLS(config *tls.Config) grpc.DialOption {
	return grpc.WithTransportCredentials(credentials.NewTLS(config))
}

// WithToken sends a bearer token with each call. White space around it is ignored.
func WithToken(token string) grpc.DialOption {
	return grpc.WithPerRPCCredentials(bearer(strings.TrimSpace(strings.TrimPrefix(token, "\ufeff"))))
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// NewClient connects when the first call is made. The address is any gRPC target, or several
// host:port pairs joined by commas. The options override this package's own.
func NewClient(address string, options ...grpc.DialOption) (*Client, error) {
	defaults := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithChainUnaryInterceptor(repeatOnce),
		grpc.WithDefaultCallOptions(
			grpc.MaxCallRecvMsgSize(math.MaxInt32),
			// A request larger than this buffer is never retried, and the default is below one image.
			grpc.MaxRetryRPCBufferSize(256<<20),
		),
		// Gives up on a server that has frozen during a call, which is then retried on another.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		// Notices a restarted server within a call's retries.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second,
			},
			MinConnectTimeout: 20 * time.Second,
		}),
	}
	if strings.Contains(address, ",") {
		var state resolver.State
		for replica := range strings.SplitSeq(strings.TrimPrefix(address, "ipv4:"), ",") {
			replica = strings.TrimSpace(replica)
			state.Addresses = append(state.Addresses, resolver.Address{Addr: replica, ServerName: replica})
		}
		replicas := manual.NewBuilderWithScheme("replicas")
		replicas.InitialState(state)
		address, defaults = "replicas:///octavo", append(defaults, grpc.WithResolvers(replicas))
	}
	conn, err := grpc.NewClient(address, append(defaults, options...)...)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return &Client{conn}, nil
}

// Close cancels the calls in flight and closes the connections.
func (c *Client) Close() error { return c.conn.Close() }
