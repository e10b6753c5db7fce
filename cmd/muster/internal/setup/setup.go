// Package setup writes all that brokers, NATS and etcd need to trust each other: a folder for each server.
package setup

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template"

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
	Self                   server
	dir                    string
}

// Path is where one of its own files will be.
func (s site) Path(name string) string { return filepath.Join(s.dir, name) }

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)

func servers(kind string, addresses []string, port int) (all []server, _ error) {
	for i, address := range addresses {
		s := server{kind + strconv.Itoa(i+1), address, port}
		if host, text, err := net.SplitHostPort(address); err == nil {
			s.Host = host
			s.Port, _ = strconv.Atoi(text)
		}
		if !hostName.MatchString(s.Host) && net.ParseIP(s.Host) == nil || s.Port < 1 || s.Port > 65534 {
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
func Write(p Plan) (folders []string, err error) {
	var s site
	var errs [3]error
	s.Brokers, errs[0] = servers("broker", p.Brokers, 7400)
	s.NATS, errs[1] = servers("nats", p.NATS, 4222)
	s.Etcd, errs[2] = servers("etcd", p.Etcd, 2379)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	} else if len(s.Brokers)%2 == 0 {
		return nil, fmt.Errorf("a federation cannot be founded by %d brokers; name 1, 3 or 5", len(s.Brokers))
	}
	if p.Out, err = filepath.Abs(p.Out); err != nil {
		return nil, err
	}
	authority, secret, err := roots(filepath.Join(p.Out, "authority"))
	if err != nil {
		return nil, err
	}
	users, err := secret.EtcdAuthority()
	if err != nil {
		return nil, err
	}
	s.User, s.Password = bus.BrokerUser, secret.NATS(bus.BrokerUser)
	if s.Issuer, err = bus.Issuer(s.Password); err != nil {
		return nil, err
	}
	for _, kind := range []struct {
		servers []server
		config  string
		more    map[string]string
	}{
		{s.Brokers, "broker.yaml", map[string]string{"secret": string(secret) + "\n"}},
		{s.NATS, "nats.conf", map[string]string{}},
		{s.Etcd, "etcd.yaml", map[string]string{"users.crt": users.Pair.Certificate}},
	} {
		for _, s.Self = range kind.servers {
			dir := filepath.Join(p.Out, s.Self.Name)
			s.dir = cmp.Or(p.At, dir)
			var config strings.Builder
			pair, err := authority.Server(s.Self.Host)
			err = errors.Join(err, templates.ExecuteTemplate(&config, kind.config, s))
			kind.more[kind.config], kind.more["tls.crt"], kind.more["tls.key"], kind.more["ca.crt"] = config.String(), pair.Certificate, pair.Key, authority.Pair.Certificate
			if err != nil {
				return nil, err
			} else if err := write(dir, kind.more); err != nil {
				return nil, err
			}
			folders = append(folders, dir)
		}
	}
	return folders, nil
}

func write(dir string, texts map[string]string) error {
	err := os.MkdirAll(dir, 0o700)
	for name, text := range texts {
		err = cmp.Or(err, renameio.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return err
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
