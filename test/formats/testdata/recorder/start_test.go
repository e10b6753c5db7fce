package simulation

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/storage/raftstore"
)

// writeBackup gives site.sh a rich state to start from. The backup among the fixtures is a later one, by `muster backup`.
func writeBackup(path string, view *federation.View) error {
	file := must(os.Create(path))
	defer file.Close()
	return raftstore.WriteBackup(file, func(w io.Writer) error {
		for record := range view.Records() {
			must(protodelim.MarshalTo(w, record))
		}
		return nil
	})
}

// writeAuthority gives `muster setup` an authority to keep, because the one that it would make expires.
func writeAuthority(dir string) error {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "An authority for tests only"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	write := func(name, kind string, data []byte) error {
		return os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600)
	}
	return errors.Join(
		os.MkdirAll(dir, 0o700),
		write("ca.crt", "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		write("ca.key", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	)
}
