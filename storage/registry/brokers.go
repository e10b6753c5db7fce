package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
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

// Register keeps a broker listed until ctx ends. joined says whether the broker belongs to a federation yet.
func (r *Registry) Register(ctx context.Context, self Broker, joined func() bool) {
	value, _ := json.Marshal(self) // Two strings always encode.
	r.keepLease(ctx, func(leaseCtx context.Context, lease clientv3.LeaseID) error {
		// If etcd was wiped, this keeps empty brokers from founding a second federation.
		if joined() {
			if _, err := r.putIfAbsent(leaseCtx, founderKey, self.ID); err != nil {
				return err
			}
		}
		_, err := r.etcd.Put(leaseCtx, brokerPrefix+self.ID, string(value), clientv3.WithLease(lease))
		return err
	})
}

// Brokers returns the listed brokers, the latest first. Of several at one address it returns only the latest, since no
// other can be alive.
func (r *Registry) Brokers(ctx context.Context) (brokers []Broker, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	latestFirst := clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortDescend)
	reply, err := r.etcd.Get(ctx, brokerPrefix, clientv3.WithPrefix(), latestFirst)
	if err != nil {
		return nil, r.unreachable(err)
	}
	for _, pair := range reply.Kvs {
		var broker Broker
		if err := json.Unmarshal(pair.GetValue(), &broker); err != nil {
			return nil, fmt.Errorf("%s in etcd is no broker's: %w", pair.GetKey(), err)
		}
		replaced := slices.ContainsFunc(brokers, func(later Broker) bool { return later.Address == broker.Address })
		if !replaced {
			brokers = append(brokers, broker)
		}
	}
	return brokers, nil
}

// Found is for a broker that has joined no federation, and returns the brokers with which it must found one. It returns
// none until enough brokers are listed. From then on, it returns them only to the first broker that asks.
func (r *Registry) Found(ctx context.Context, id string, enough int) ([]Broker, error) {
	brokers, err := r.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	isListed := slices.ContainsFunc(brokers, func(b Broker) bool { return b.ID == id })
	if !isListed || len(brokers) < enough {
		return nil, nil
	}
	founder, err := r.putIfAbsent(ctx, founderKey, id)
	if err != nil {
		return nil, err
	}
	if founder != id {
		return nil, nil
	}
	return brokers, nil
}
