package registry

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// An agent that stands by asks this often whether its cluster's lease is free.
const campaignInterval = 250 * time.Millisecond

// clusterPrefix returns the prefix of a cluster's keys, which are all that the cluster's agents may reach.
func clusterPrefix(cluster string) string { return "/muster/clusters/" + cluster + "/" }

// Campaign seeks a cluster's lease for one run of an agent, until ctx ends. It calls held whenever the agent gains or
// loses the lease.
func (r *Registry) Campaign(ctx context.Context, cluster, agent string, held func(bool)) {
	r.keepLease(ctx, func(leaseCtx context.Context, lease clientv3.LeaseID) error {
		if err := r.acquire(leaseCtx, clusterPrefix(cluster)+"agent", agent, lease); err != nil {
			return err
		}
		held(true)
		<-leaseCtx.Done()
		held(false)
		return nil
	})
}

// acquire waits until a key is free, and writes the agent to it under a lease.
func (r *Registry) acquire(ctx context.Context, key, agent string, lease clientv3.LeaseID) error {
	for {
		holder, err := r.putIfAbsent(ctx, key, agent, clientv3.WithLease(lease))
		if err != nil {
			return err
		}
		if holder == agent {
			return nil
		}
		time.Sleep(campaignInterval)
	}
}
