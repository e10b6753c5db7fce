package creds

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
)

// Files are a server's certificate, its key, and the authorities that it trusts. They are read for each new connection,
// so they can be replaced at any time.
type Files struct {
	Certificate, Key, CA string
	Log                  *slog.Logger

	mu     sync.Mutex
	latest *tls.Config
	ca     string
	fault  string
}

// Check reads them for the first time.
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
	trust, err := Trust(string(ca))
	if err != nil {
		return fmt.Errorf("%s: %w", f.CA, err)
	}
	trust.Certificates, trust.ClientCAs, trust.ClientAuth = []tls.Certificate{certificate}, trust.RootCAs, tls.VerifyClientCertIfGiven
	f.latest, f.ca = trust, string(ca)
	return nil
}

// Config returns what they now say, for a server or a client. While they are half replaced, that is what they said before.
func (f *Files) Config() *tls.Config {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.read(); err != nil && err.Error() != f.fault {
		f.fault = err.Error()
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
	return f.ca
}

// Trust returns a client's config that trusts the authorities in some PEM.
func Trust(authorities string) (*tls.Config, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(authorities)) {
		return nil, errors.New("it holds no certificate in PEM")
	}
	return &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}, nil
}

// Guarded refuses URLs that leave loopback in plain text. No error shows a credential that they hold.
func Guarded(service string, insecure bool, urls ...string) error {
	for _, text := range urls {
		if !strings.Contains(text, "://") {
			text = "//" + text
		}
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Hostname() == "":
			return fmt.Errorf("an address of %s is not a URL; write SCHEME://HOST:PORT, and escape any special character in a password", service)
		case !insecure && u.Scheme != "tls" && u.Scheme != "https" && u.Scheme != "wss" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback():
			return fmt.Errorf("%s at %s would be reached in plain text; use TLS, which `muster setup` prepares, or allow it with --insecure", service, u.Host)
		}
	}
	return nil
}
