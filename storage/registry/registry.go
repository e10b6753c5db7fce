// Package registry keeps, in etcd, who is there: which brokers are up, which one founded the federation, and which
// agent of each cluster holds its lease.
//
// Raft is the only truth, so nothing here is needed to go on scheduling. What etcd loses is written again.
package registry

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// timeout bounds each exchange with etcd.
const timeout = 5 * time.Second

// Config says how to reach etcd.
type Config struct {
	Endpoints []string
	// TLS is nil for plain text.
	TLS *tls.Config
}

// Registry is a connection to etcd.
type Registry struct {
	etcd *clientv3.Client
	log  *slog.Logger
	// completeUsers has the users that Guard has made in full. Any other user may lack its role, after a failure.
	completeUsers map[string]bool
}

// Open returns at once, whether or not etcd answers.
func Open(cfg Config, log *slog.Logger) (*Registry, error) {
	redial := backoff.DefaultConfig
	redial.BaseDelay = 100 * time.Millisecond
	redial.MaxDelay = time.Second
	connectParams := grpc.ConnectParams{Backoff: redial, MinConnectTimeout: timeout}
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints:   cfg.Endpoints,
		TLS:         cfg.TLS,
		Logger:      zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(connectParams)},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot use etcd: %w", err)
	}
	return &Registry{etcd: etcd, log: log, completeUsers: map[string]bool{}}, nil
}

// Endpoints returns etcd's addresses.
func (r *Registry) Endpoints() []string { return r.etcd.Endpoints() }

// Close ends the connection.
func (r *Registry) Close() error { return r.etcd.Close() }

func (r *Registry) unreachable(err error) error {
	return fmt.Errorf("cannot reach etcd at %s: %w", strings.Join(r.etcd.Endpoints(), ", "), err)
}

// putIfAbsent gives a key a value unless the key has one, and returns the value that the key has then.
func (r *Registry) putIfAbsent(ctx context.Context, key, value string, options ...clientv3.OpOption) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := r.etcd.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, value, options...)).
		Else(clientv3.OpGet(key)).
		Commit()
	if err != nil {
		return "", r.unreachable(err)
	}
	if reply.Succeeded {
		return value, nil
	}
	existing := reply.Responses[0].GetResponseRange().GetKvs()[0]
	return string(existing.GetValue()), nil
}
