package member

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/creds"
)

// useCredentials completes the Config from its Join, and returns how to trust NATS; or nil.
func (a *agent) useCredentials() (secure func() *tls.Config, err error) {
	join := a.Join
	if join != nil && join.GetCluster() != a.Cluster.GetName() {
		return nil, fmt.Errorf("its credentials are those of cluster %q; run `muster join` for this one", join.GetCluster())
	}
	a.address, a.NATS = bus.Address(a.Cluster.GetName(), join.GetKey()), cmp.Or(a.NATS, join.GetNats())
	if join.GetCa() != "" {
		trust, err := creds.Trust(join.GetCa())
		if err != nil {
			return nil, fmt.Errorf("the ca of its credentials: %w", err)
		}
		secure = trust.Clone
	}
	if len(join.GetEtcd()) > 0 && len(a.Etcd.Endpoints) == 0 && secure != nil {
		identity, err := creds.Pair{Certificate: join.GetEtcdCertificate(), Key: join.GetEtcdKey()}.TLS()
		if err != nil {
			return nil, fmt.Errorf("its credentials for etcd: %w", err)
		}
		a.Etcd.Endpoints, a.Etcd.TLS = join.GetEtcd(), secure()
		a.Etcd.TLS.Certificates = []tls.Certificate{identity}
	}
	return secure, cmp.Or(creds.Guarded("NATS", a.Insecure, strings.Split(a.NATS, ",")...), creds.Guarded("etcd", a.Insecure, a.Etcd.Endpoints...))
}
