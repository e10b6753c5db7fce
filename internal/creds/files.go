package creds

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// Files are a server's certificate, its key, and the authorities that it trusts. They are read for each new connection,
// so they can be replaced at any time.
type Files struct {
	Certificate, Key, CA string
	Log                  *slog.Logger

	mu          sync.Mutex
	latest      *tls.Config // from the last read that worked
	latestCA    string      // the CA file's text, from the same read
	loggedError string      // the last error that was logged, so that it is not logged at each connection
}

// Check reads the files for the first time.
func (f *Files) Check() error {
	if f.Certificate == "" || f.Key == "" || f.CA == "" {
		return errors.New("TLS takes three files; give --tls-cert, --tls-key and --tls-ca, or have `muster setup` make them")
	}
	return f.read()
}

func (f *Files) read() error {
	certificate, err := tls.LoadX509KeyPair(f.Certificate, f.Key)
	if err != nil {
		return fmt.Errorf("cannot use %s and %s: %w", f.Certificate, f.Key, err)
	}
	ca, err := os.ReadFile(f.CA)
	if err != nil {
		return err
	}
	config, err := Trust(string(ca))
	if err != nil {
		return fmt.Errorf("%s: %w", f.CA, err)
	}
	config.Certificates = []tls.Certificate{certificate}
	config.ClientCAs = config.RootCAs
	config.ClientAuth = tls.VerifyClientCertIfGiven
	f.latest = config
	f.latestCA = string(ca)
	return nil
}

// Config reads the files, and returns a config for a server or a client. While the files are half replaced, it returns
// the config that they gave before.
func (f *Files) Config() *tls.Config {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.read()
	if err != nil && err.Error() != f.loggedError {
		f.loggedError = err.Error()
		f.Log.Warn("the earlier certificates stay in use", "error", err)
	}
	return f.latest.Clone()
}

// Authorities returns the CA file's text. The Files may be nil.
func (f *Files) Authorities() string {
	if f == nil {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latestCA
}

// Trust returns a client's config that trusts the authorities in some PEM.
func Trust(authorities string) (*tls.Config, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(authorities)) {
		return nil, errors.New("it holds no certificate in PEM")
	}
	return &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}, nil
}
