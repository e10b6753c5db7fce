package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

const (
	founderKey   = "/muster/founder"
	brokerPrefix = "/muster/brokers/"
)

// Broker is what a broker says of itself.
type Broker struct {
	ID      string `json:"id"`
	Address string `json:"address"`
}

// Register keeps a broker listed until ctx ends. Joined says whether it belongs to a federation yet.
func (r *Registry) Register(ctx context.Context, self Broker, joined func() bool) {
	value, _ := json.Marshal(self) // two strings always encode
	r.leased(ctx, func(ctx context.Context, session *concurrency.Session) error {
		// If etcd was wiped, this keeps empty brokers from founding a second federation.
		if joined() {
			if _, err := r.claim(ctx, founderKey, self.ID); err != nil {
				return err
			}
		}
		_, err := r.etcd.Put(ctx, brokerPrefix+self.ID, string(value), clientv3.WithLease(session.Lease()))
		return err
	})
}

// Brokers returns those that are listed, the latest first. Of several at one address, only the latest can be alive.
func (r *Registry) Brokers(ctx context.Context) (brokers []Broker, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := r.etcd.Get(ctx, brokerPrefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortDescend))
	if err != nil {
		return nil, r.unreachable(err)
	}
	for _, pair := range reply.Kvs {
		var broker Broker
		if err := json.Unmarshal(pair.GetValue(), &broker); err != nil {
			return nil, fmt.Errorf("%s in etcd is no broker's: %w", pair.GetKey(), err)
		}
		if !slices.ContainsFunc(brokers, func(later Broker) bool { return later.Address == broker.Address }) {
			brokers = append(brokers, broker)
		}
	}
	return brokers, nil
}

// Found returns the brokers with which a broker that has joined no federation must found one. It returns none until
// enough are listed, and none to any other broker than the first that asks then.
func (r *Registry) Found(ctx context.Context, id string, enough int) ([]Broker, error) {
	brokers, err := r.Brokers(ctx)
	if err != nil || len(brokers) < enough || !slices.ContainsFunc(brokers, func(b Broker) bool { return b.ID == id }) {
		return nil, err
	}
	if founder, err := r.claim(ctx, founderKey, id); founder != id {
		return nil, err
	}
	return brokers, nil
}
