// Package registry keeps, in etcd, who is there: which brokers are up, which one founded the federation, and which
// agent of each cluster holds its lease.
//
// Raft is the only truth, so nothing here is needed to go on scheduling. What etcd loses is written again.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const (
	timeout      = 5 * time.Second
	leaseSeconds = 5
)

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
	// guarded has the users that Guard has made in full.
	guarded map[string]bool
}

// Open returns at once, whether or not etcd answers.
func Open(cfg Config, log *slog.Logger) (*Registry, error) {
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = 100*time.Millisecond, time.Second
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: cfg.Endpoints, TLS: cfg.TLS, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: timeout})},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot use etcd: %w", err)
	}
	return &Registry{etcd, log, map[string]bool{}}, nil
}

// Endpoints returns etcd's addresses.
func (r *Registry) Endpoints() []string { return r.etcd.Endpoints() }

// Close ends the connection.
func (r *Registry) Close() error { return r.etcd.Close() }

func (r *Registry) unreachable(err error) error {
	return fmt.Errorf("cannot reach etcd at %s: %w", strings.Join(r.etcd.Endpoints(), ", "), err)
}

// claim gives a key a value unless it has one, and returns the value that it has.
func (r *Registry) claim(ctx context.Context, key, value string, options ...clientv3.OpOption) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := r.etcd.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, value, options...)).
		Else(clientv3.OpGet(key)).
		Commit()
	switch {
	case err != nil:
		return "", r.unreachable(err)
	case reply.Succeeded:
		return value, nil
	}
	return string(reply.Responses[0].GetResponseRange().GetKvs()[0].GetValue()), nil
}

// leased runs hold under one lease after another, until ctx ends. Each run's context ends with its lease.
func (r *Registry) leased(ctx context.Context, hold func(context.Context, *concurrency.Session) error) {
	for {
		err := r.lease(ctx, hold)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			r.log.Warn("no lease in etcd; what is connected carries on", "error", err)
		}
	}
}

func (r *Registry) lease(ctx context.Context, hold func(context.Context, *concurrency.Session) error) error {
	granting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	grant, err := r.etcd.Grant(granting, leaseSeconds)
	if err != nil {
		return r.unreachable(err)
	}
	defer func() { // so that a successor need not wait for it to run out
		revoking, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = r.etcd.Revoke(revoking, grant.ID)
	}()
	session, err := concurrency.NewSession(r.etcd, concurrency.WithContext(ctx), concurrency.WithLease(grant.ID))
	if err != nil {
		return err
	}
	defer session.Orphan()
	if err := hold(session.Ctx(), session); err != nil {
		return err
	}
	<-session.Done()
	return errors.New("it has run out")
}
