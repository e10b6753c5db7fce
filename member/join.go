package member

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/muster-sched/muster/internal/creds"
)

// applyJoin completes a Config from the credentials in its Join, which may be nil. It returns the function that makes
// the TLS config for NATS, or nil if the credentials name no authority.
func applyJoin(cfg *Config) (newTLSConfig func() *tls.Config, err error) {
	join := cfg.Join
	if join != nil && join.GetCluster() != cfg.Cluster.GetName() {
		return nil, fmt.Errorf("its credentials are those of cluster %q; run `muster join` for this one", join.GetCluster())
	}
	cfg.NATS = cmp.Or(cfg.NATS, join.GetNats())
	if join.GetCa() == "" {
		return nil, nil
	}
	trust, err := creds.Trust(join.GetCa())
	if err != nil {
		return nil, fmt.Errorf("the ca of its credentials: %w", err)
	}
	// Endpoints that the caller gave come before those of the credentials.
	if len(join.GetEtcd()) > 0 && !usesEtcd(*cfg) {
		pair := creds.Pair{Certificate: join.GetEtcdCertificate(), Key: join.GetEtcdKey()}
		identity, err := pair.TLS()
		if err != nil {
			return nil, fmt.Errorf("its credentials for etcd: %w", err)
		}
		cfg.Etcd.Endpoints = join.GetEtcd()
		cfg.Etcd.TLS = trust.Clone()
		cfg.Etcd.TLS.Certificates = []tls.Certificate{identity}
	}
	return trust.Clone, nil
}

// checkAddresses refuses addresses of NATS and etcd that leave loopback in plain text, unless the Config allows that.
func checkAddresses(cfg Config) error {
	if err := creds.Guarded("NATS", cfg.Insecure, strings.Split(cfg.NATS, ",")...); err != nil {
		return err
	}
	return creds.Guarded("etcd", cfg.Insecure, cfg.Etcd.Endpoints...)
}
