// Package client connects to the brokers' admin API.
package client

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/proto/musterv1"
)

// FileName is the name of the Config that a broker writes in its data directory.
const FileName = "client.yaml"

// Config says where the brokers are, and how to get in.
type Config struct {
	// Address is one HOST:PORT, or several with commas between them.
	Address string `json:"address"`
	Token   string `json:"token"`
	// CA holds the authorities of the brokers' certificates, in PEM. The default is the system's, or on loopback no TLS.
	CA string `json:"ca,omitempty"`
	// Insecure sends all in plain text, the token too.
	Insecure bool `json:"insecure,omitempty"`
}

// DefaultDir returns ~/.muster, where Load looks if it is told nothing else.
func DefaultDir() (string, error) {
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".muster"), err
}

// Load reads the file that $MUSTER_CONFIG names, or else the one in DefaultDir. $MUSTER_TOKEN overrides its token.
func Load() (cfg Config, err error) {
	const advice = "start `muster dev`, or set MUSTER_CONFIG to a broker's " + FileName
	path, err := configPath()
	if err != nil {
		return cfg, fmt.Errorf("%w; %s", err, advice)
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return cfg, fmt.Errorf("there is no %s; %s", path, advice)
	}
	if err != nil {
		return cfg, fmt.Errorf("%w; %s", err, advice)
	}
	if err := yaml.UnmarshalStrict(data, &cfg); err != nil {
		// The parser's own message may quote the token.
		return cfg, fmt.Errorf("%s should be YAML with an address and a token, and no other keys but ca and insecure", path)
	}
	for _, address := range cfg.addresses() {
		if _, _, err := net.SplitHostPort(address.Addr); err != nil {
			return cfg, fmt.Errorf("%s: address: %q is not HOST:PORT; %s", path, address.Addr, advice)
		}
	}
	if token := strings.TrimSpace(os.Getenv("MUSTER_TOKEN")); token != "" {
		cfg.Token = token
	}
	return cfg, nil
}

func configPath() (string, error) {
	if path := os.Getenv("MUSTER_CONFIG"); path != "" {
		return path, nil
	}
	dir, err := DefaultDir()
	return filepath.Join(dir, FileName), err
}

func (c Config) addresses() (addresses []resolver.Address) {
	for address := range strings.SplitSeq(c.Address, ",") {
		address = strings.TrimSpace(address)
		addresses = append(addresses, resolver.Address{Addr: address, ServerName: address})
	}
	return addresses
}

func (c Config) transport() (credentials.TransportCredentials, error) {
	if c.Insecure {
		return insecure.NewCredentials(), nil
	}
	if c.CA != "" {
		pool := x509.NewCertPool()
		if parsed := pool.AppendCertsFromPEM([]byte(c.CA)); !parsed {
			return nil, errors.New("the client's ca holds no certificate in PEM; copy it from a broker's " + FileName)
		}
		return credentials.NewClientTLSFromCert(pool, ""), nil
	}
	if slices.ContainsFunc(c.addresses(), isRemote) {
		return credentials.NewTLS(nil), nil
	}
	return insecure.NewCredentials(), nil
}

func isRemote(address resolver.Address) bool {
	host, _, _ := net.SplitHostPort(address.Addr)
	return host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// Save writes a file that only its owner can read.
func (c Config) Save(path string) error {
	data, err := yaml.Marshal(c)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithStaticPermissions(0o600))
}

// Client is the admin API of one federation.
type Client struct {
	musterv1.AdminClient
	conn *grpc.ClientConn
}

// New returns a Client, which connects when it is first used. It gives each call a KeyHeader, and takes it to one broker
// after another for up to ten seconds; so a change of leader goes unnoticed. It does not wait for brokers that it has
// never reached. A broker counts as gone if it does not answer within five seconds, or stops answering for fifteen.
func New(cfg Config) (*Client, error) {
	const patience = 5 * time.Second
	transport, err := cfg.transport()
	if err != nil {
		return nil, err
	}
	retry := new(retrier)
	brokers := manual.NewBuilderWithScheme("muster")
	brokers.InitialState(resolver.State{Addresses: cfg.addresses()})
	redial := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second}
	conn, err := grpc.NewClient("muster:///brokers", grpc.WithResolvers(brokers),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithUnaryInterceptor(retry.unary), grpc.WithStreamInterceptor(retry.stream),
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(bearer(cfg.Token)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: patience}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 2 * patience, Timeout: patience}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	return &Client{AdminClient: musterv1.NewAdminClient(conn), conn: conn}, nil
}

// Close ends the connection, and the calls on it.
func (c *Client) Close() error { return c.conn.Close() }

// A bearer is a token, which it sends with each call.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
