// Package creds makes and reads credentials: the brokers' secret, the tokens and keys that follow from it, and
// certificates. It also refuses addresses that would carry credentials in plain text.
package creds

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
)

// Secret is what the brokers of one federation share. All their other credentials follow from it, so none is stored.
type Secret []byte

// Admin returns the built-in admin's token, given how many times it has been revoked.
func (s Secret) Admin(revoked uint32) string {
	if revoked == 0 {
		return s.Derive("admin")
	}
	return s.Derive(fmt.Sprint("admin ", revoked))
}

// Peer returns the token with which brokers call each other.
func (s Secret) Peer() string { return s.Derive("peer") }

// NATS returns the password of a user of NATS. It starts with a letter, or NATS's config would read it as a number.
func (s Secret) NATS(user string) string { return "p" + s.Derive("nats "+user) }

// Derive returns a token for a purpose. Nobody can learn the secret or another token from it.
func (s Secret) Derive(purpose string) string { return hex.EncodeToString(s.deriveKey(purpose)[:20]) }

// deriveKey returns 32 bytes for a purpose.
func (s Secret) deriveKey(purpose string) []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// EtcdAuthority returns the Authority that etcd trusts to name its users.
func (s Secret) EtcdAuthority() (*Authority, error) {
	return newAuthority("Muster's users of etcd", ed25519.NewKeyFromSeed(s.deriveKey("etcd")))
}

// EtcdUser returns a certificate for a user of etcd. It lasts until the user is removed.
func (s Secret) EtcdUser(name string) (Pair, error) {
	authority, err := s.EtcdAuthority()
	if err != nil {
		return Pair{}, err
	}
	return authority.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotAfter:    authority.NotAfter,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}
