package creds

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

const (
	authorityYears = 30
	// Apple's systems refuse a server's certificate that lasts longer than this.
	maxServerDays = 825
	// A certificate is valid from this long before it is made, since clocks differ.
	backdating = time.Hour
)

// Pair is a certificate and its key, in PEM.
type Pair struct{ Certificate, Key string }

// TLS parses the pair.
func (p Pair) TLS() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(p.Certificate), []byte(p.Key))
}

// Authority issues certificates. It is its own certificate, both parsed and as a Pair.
type Authority struct {
	*x509.Certificate
	Pair
	key crypto.Signer
}

// NewAuthority returns an Authority with a new key.
func NewAuthority() (*Authority, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	return newAuthority("Muster's authority", key)
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func newAuthority(name string, key crypto.Signer) (*Authority, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotAfter:              time.Now().AddDate(authorityYears, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	self := &Authority{Certificate: template, key: key} // An authority signs its own certificate.
	pair, err := self.sign(template, key)
	if err != nil {
		return nil, err
	}
	return ReadAuthority(pair)
}

// ReadAuthority returns the Authority that has a certificate and a key.
func ReadAuthority(pair Pair) (*Authority, error) {
	parsed, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	key, ok := parsed.PrivateKey.(crypto.Signer)
	if !ok || !parsed.Leaf.IsCA {
		return nil, errors.New("the certificate is not that of an authority")
	}
	return &Authority{Certificate: parsed.Leaf, Pair: pair, key: key}, nil
}

// Server returns a certificate for a host, and for its loopback. Its holder can also be a client of servers like itself.
func (a *Authority) Server(host string) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: host},
		NotAfter:    time.Now().AddDate(0, 0, maxServerDays-1), // One day is left for the backdating.
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = append(template.IPAddresses, ip)
	} else {
		template.DNSNames = append(template.DNSNames, host)
	}
	return a.issue(template)
}

// issue returns a certificate for a new key.
func (a *Authority) issue(template *x509.Certificate) (Pair, error) {
	key, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return a.sign(template, key)
}

// sign returns a certificate for the holder of a key.
func (a *Authority) sign(template *x509.Certificate, holderKey crypto.Signer) (Pair, error) {
	template.NotBefore = time.Now().Add(-backdating)
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.Certificate, holderKey.Public(), a.key)
	if err != nil {
		return Pair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(holderKey)
	if err != nil {
		return Pair{}, err
	}
	return Pair{Certificate: encodePEM("CERTIFICATE", certificate), Key: encodePEM("PRIVATE KEY", private)}, nil
}

func encodePEM(kind string, data []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
}
