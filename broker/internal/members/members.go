// Package members gives each cluster's agents their credentials, and has NATS and etcd honour only the current ones.
//
// The log holds a key for each cluster that has joined. The credentials follow from that and the brokers' secret.
package members

import (
	"context"
	"crypto/subtle"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/creds"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/storage/registry"
)

// etcd may be wiped at any time, so its users are looked at this often.
const guardInterval = time.Second

// Keeper serves a broker while it leads.
type Keeper struct {
	Secret  creds.Secret
	TLS     *creds.Files // or nil
	Replica *replica.Replica
	Bus     *bus.Conn
	// Registry is nil unless the brokers keep etcd's users.
	Registry *registry.Registry
	Log      *slog.Logger

	updating sync.Mutex
}

// Admit lets agents into NATS until ctx ends.
func (k *Keeper) Admit(ctx context.Context) error {
	return k.Bus.Admit(ctx, func(address, password string) bool {
		cluster := bus.ClusterOf(address)
		key := k.Replica.View.Get().Key(cluster)
		if key == "" || address != bus.Address(cluster, key) {
			return false
		}
		return subtle.ConstantTimeCompare([]byte(password), []byte(k.Secret.NATS(address))) == 1
	})
}

// Guard keeps etcd's users in line with the log until ctx ends.
func (k *Keeper) Guard(ctx context.Context) {
	if k.Registry == nil {
		return
	}
	logged := "" // the latest failure, which is logged only once
	for ctx.Err() == nil {
		err := k.update(ctx)
		if err == nil {
			logged = ""
		} else if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			k.Log.Warn("cannot bring etcd's users up to date; still trying", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(guardInterval):
		}
	}
}

// Hurry tries for a moment to have etcd know a new key's user, so that an agent that starts at once is not turned away.
func (k *Keeper) Hurry(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, guardInterval)
	defer cancel()
	if k.Registry != nil {
		_ = k.update(ctx) // Guard tries again, and logs it
	}
}

func (k *Keeper) update(ctx context.Context) error {
	k.updating.Lock()
	defer k.updating.Unlock()
	users := map[string]string{}
	for cluster, key := range k.Replica.View.Get().Keys() {
		users[registry.AgentUser(bus.Address(cluster, key))] = cluster
	}
	return k.Registry.Guard(ctx, users)
}

// Credentials returns all that a cluster's agent needs, given the cluster's key.
func (k *Keeper) Credentials(cluster, key string) (*musterv1.Credentials, error) {
	address := bus.Address(cluster, key)
	urls, err := k.Bus.URLs(address, k.Secret.NATS(address))
	if err != nil {
		return nil, err
	}
	credentials := &musterv1.Credentials{Cluster: cluster, Key: key, Ca: k.TLS.Authorities(), Nats: urls}
	if k.Registry == nil {
		return credentials, nil
	}
	pair, err := k.Secret.EtcdUser(registry.AgentUser(address))
	if err != nil {
		return nil, err
	}
	credentials.Etcd = k.Registry.Endpoints()
	credentials.EtcdCertificate = pair.Certificate
	credentials.EtcdKey = pair.Key
	return credentials, nil
}
