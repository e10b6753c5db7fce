// Package registry keeps, in etcd, who is there: which brokers are up, and which one founded the federation.
//
// Raft is the only truth, so nothing here is needed to go on scheduling. What etcd loses is written again.
package registry

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

const (
	founderKey   = "/muster/founder"
	brokerPrefix = "/muster/brokers/"

	timeout      = 5 * time.Second
	leaseSeconds = 10
)

// Config says how to reach etcd.
type Config struct {
	Endpoints []string
	// TLS is nil for plain text.
	TLS *tls.Config
}

// Broker is what a broker says of itself.
type Broker struct {
	ID      string `json:"id"`
	Address string `json:"address"`
}

// Registry is a connection to etcd.
type Registry struct {
	etcd *clientv3.Client
}

// Open returns at once, whether or not etcd answers.
func Open(cfg Config) (*Registry, error) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: cfg.Endpoints, TLS: cfg.TLS, Logger: zap.NewNop()})
	if err != nil {
		return nil, fmt.Errorf("cannot use etcd: %w", err)
	}
	return &Registry{etcd}, nil
}

// Close ends the connection.
func (r *Registry) Close() error { return r.etcd.Close() }

// Found names a broker as the founder, unless one is named already, and returns the one that is. Only that one may
// bootstrap Raft. A founder that dies before it has done so gets the same answer when it asks again.
func (r *Registry) Found(ctx context.Context, id string) (founder string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := r.etcd.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(founderKey), "=", 0)).
		Then(clientv3.OpPut(founderKey, id)).
		Else(clientv3.OpGet(founderKey)).
		Commit()
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot reach etcd at %s: %w", strings.Join(r.etcd.Endpoints(), ", "), err)
	case reply.Succeeded:
		return id, nil
	}
	return string(reply.Responses[0].GetResponseRange().GetKvs()[0].GetValue()), nil
}

// Register keeps a broker that has Raft state listed until ctx ends.
func (r *Registry) Register(ctx context.Context, self Broker, log *slog.Logger) {
	for {
		err := r.hold(ctx, self)
		if ctx.Err() != nil {
			return
		}
		log.Warn("this broker is not registered, and schedules all the same", "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(timeout):
		}
	}
}

// hold lists a broker for as long as one lease lasts.
func (r *Registry) hold(ctx context.Context, self Broker) error {
	// If etcd was wiped, this keeps an empty broker from founding a second federation.
	if _, err := r.Found(ctx, self.ID); err != nil {
		return err
	}
	value, err := json.Marshal(self)
	if err != nil {
		return err
	}
	session, err := concurrency.NewSession(r.etcd, concurrency.WithContext(ctx), concurrency.WithTTL(leaseSeconds))
	if err != nil {
		return err
	}
	defer session.Orphan()
	if _, err := r.etcd.Put(ctx, brokerPrefix+self.ID, string(value), clientv3.WithLease(session.Lease())); err != nil {
		return err
	}
	<-session.Done()
	return errors.New("its lease in etcd has run out")
}
