// Package setup writes all that brokers, NATS and etcd need to trust each other: a folder for each server.
package setup

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/google/renameio/v2"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/creds"
)

//go:embed templates
var files embed.FS

var templates = template.Must(template.ParseFS(files, "templates/*"))

// Plan says where the servers are. Each is HOST or HOST:PORT.
type Plan struct {
	Brokers, NATS, Etcd []string
	// Out is where to write. At is where each folder will be on its host; by default, where it is written.
	Out, At string
	// HalfLife is the brokers' setting, or 0 for none.
	HalfLife time.Duration
}

type server struct {
	Name, Host string
	Port       int
}

// Address is HOST:PORT, for a port so much higher than its own.
func (s server) Address(more int) string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port+more)) }

// Listen is like Address, but on every interface unless the host is loopback.
func (s server) Listen(more int) string {
	if s.Host == "localhost" {
		s.Host = "127.0.0.1"
	} else if !net.ParseIP(s.Host).IsLoopback() {
		s.Host = "0.0.0.0"
	}
	return s.Address(more)
}

// A site is what the templates see.
type site struct {
	Brokers, NATS, Etcd    []server
	User, Password, Issuer string
	HalfLife               time.Duration
	Self                   server
	dir                    string
}

// Path is where one of Self's files will be.
func (s site) Path(name string) string { return filepath.Join(s.dir, name) }

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)

func servers(kind string, addresses []string, port int) (all []server, _ error) {
	for i, address := range addresses {
		s := server{Name: kind + strconv.Itoa(i+1), Host: address, Port: port}
		if host, text, err := net.SplitHostPort(address); err == nil {
			s.Host = host
			s.Port, _ = strconv.Atoi(text)
		}
		isHost := hostName.MatchString(s.Host) || net.ParseIP(s.Host) != nil
		if !isHost || s.Port < 1 || s.Port > 65534 {
			return nil, fmt.Errorf("--%s %.60q is not an address; write HOST or HOST:PORT", kind, address)
		}
		all = append(all, s)
	}
	if all == nil {
		return nil, fmt.Errorf("no %s is named; give --%[1]s HOST for each", kind)
	}
	return all, nil
}

// Write returns the folders. It keeps the authority and the secret of an earlier run, so another renews the certificates.
func Write(p Plan) (folders []string, _ error) {
	s, err := newSite(p)
	if err != nil {
		return nil, err
	}
	out, err := filepath.Abs(p.Out)
	if err != nil {
		return nil, err
	}
	authority, secret, err := roots(filepath.Join(out, "authority"))
	if err != nil {
		return nil, err
	}
	users, err := secret.EtcdAuthority()
	if err != nil {
		return nil, err
	}
	s.HalfLife = p.HalfLife
	s.User = bus.BrokerUser
	s.Password = secret.NATS(bus.BrokerUser)
	s.Issuer, err = bus.Issuer(s.Password)
	if err != nil {
		return nil, err
	}

	kinds := []struct {
		servers []server
		config  string
		extra   map[string]string
	}{
		{s.Brokers, "broker.yaml", map[string]string{"secret": string(secret) + "\n"}},
		{s.NATS, "nats.conf", nil},
		{s.Etcd, "etcd.yaml", map[string]string{"users.crt": users.Pair.Certificate}},
	}
	for _, kind := range kinds {
		for _, self := range kind.servers {
			dir := filepath.Join(out, self.Name)
			s.Self = self
			s.dir = cmp.Or(p.At, dir)
			texts, err := s.ownFiles(kind.config, authority)
			if err != nil {
				return nil, err
			}
			maps.Copy(texts, kind.extra)
			if err := write(dir, texts); err != nil {
				return nil, err
			}
			folders = append(folders, dir)
		}
	}
	return folders, nil
}

// newSite reads the addresses of a Plan.
func newSite(p Plan) (s site, err error) {
	s.Brokers, err = servers("broker", p.Brokers, 7400)
	if err != nil {
		return s, err
	}
	s.NATS, err = servers("nats", p.NATS, 4222)
	if err != nil {
		return s, err
	}
	s.Etcd, err = servers("etcd", p.Etcd, 2379)
	if err != nil {
		return s, err
	}
	if len(s.Brokers)%2 == 0 {
		return s, fmt.Errorf("a federation cannot be founded by %d brokers; name 1, 3 or 5", len(s.Brokers))
	}
	return s, nil
}

// ownFiles returns Self's config and certificates, by the names of their files.
func (s site) ownFiles(configName string, authority *creds.Authority) (map[string]string, error) {
	pair, err := authority.Server(s.Self.Host)
	if err != nil {
		return nil, err
	}
	var config strings.Builder
	if err := templates.ExecuteTemplate(&config, configName, s); err != nil {
		return nil, err
	}
	return map[string]string{
		configName: config.String(),
		"tls.crt":  pair.Certificate,
		"tls.key":  pair.Key,
		"ca.crt":   authority.Pair.Certificate,
	}, nil
}

func write(dir string, texts map[string]string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, text := range texts {
		if err := renameio.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// roots reads the authority and the secret, or makes them.
func roots(dir string) (*creds.Authority, creds.Secret, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	secret, err := creds.ReadSecret(filepath.Join(dir, "secret"), "")
	if err != nil {
		return nil, nil, err
	}
	certificate, errCertificate := os.ReadFile(filepath.Join(dir, "ca.crt"))
	key, errKey := os.ReadFile(filepath.Join(dir, "ca.key"))
	if errors.Is(errCertificate, fs.ErrNotExist) && errors.Is(errKey, fs.ErrNotExist) {
		authority, err := creds.NewAuthority()
		if err != nil {
			return nil, nil, err
		}
		return authority, secret, write(dir, map[string]string{"ca.crt": authority.Pair.Certificate, "ca.key": authority.Key})
	}
	authority, err := creds.ReadAuthority(creds.Pair{Certificate: string(certificate), Key: string(key)})
	if err = cmp.Or(errCertificate, errKey, err); err != nil {
		return nil, nil, fmt.Errorf("cannot use the authority in %s: %w", dir, err)
	}
	return authority, secret, nil
}
