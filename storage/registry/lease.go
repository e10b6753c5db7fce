package registry

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

const leaseSeconds = 5

// A leaseFunc writes keys under a lease. Its context ends with the lease. If it returns nil before that, the lease is
// kept alive all the same.
type leaseFunc func(leaseCtx context.Context, lease clientv3.LeaseID) error

// keepLease gets one lease after another until ctx ends, and calls use with each.
func (r *Registry) keepLease(ctx context.Context, use leaseFunc) {
	for {
		err := r.runLease(ctx, use)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			r.log.Warn("no lease in etcd; what is connected carries on", "error", err)
		}
	}
}

// runLease gets a lease, calls use, and keeps the lease alive for as long as it can. It returns why the lease has ended.
func (r *Registry) runLease(ctx context.Context, use leaseFunc) error {
	grantCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	grant, err := r.etcd.Grant(grantCtx, leaseSeconds)
	if err != nil {
		return r.unreachable(err)
	}
	defer r.revoke(ctx, grant.ID)

	session, err := concurrency.NewSession(r.etcd, concurrency.WithContext(ctx), concurrency.WithLease(grant.ID))
	if err != nil {
		return err
	}
	defer session.Orphan()
	if err := use(session.Ctx(), session.Lease()); err != nil {
		return err
	}
	<-session.Done()
	return errors.New("it has run out")
}

// revoke ends a lease, even if ctx has ended, so that a successor need not wait for the lease to run out.
func (r *Registry) revoke(ctx context.Context, lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = r.etcd.Revoke(ctx, lease) // If this fails, the lease runs out by itself.
}
