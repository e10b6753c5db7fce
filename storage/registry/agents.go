package registry

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// Campaign seeks a cluster's lease for an agent run until ctx ends, and calls held whenever it gains or loses that.
func (r *Registry) Campaign(ctx context.Context, cluster, agent string, held func(bool)) {
	r.leased(ctx, func(ctx context.Context, session *concurrency.Session) error {
		for ; ; time.Sleep(250 * time.Millisecond) {
			holder, err := r.claim(ctx, clusterKeys(cluster)+"agent", agent, clientv3.WithLease(session.Lease()))
			if err != nil {
				return err
			}
			if holder == agent {
				break
			}
		}
		held(true)
		<-ctx.Done()
		held(false)
		return nil
	})
}
