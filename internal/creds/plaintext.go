package creds

import (
	"fmt"
	"net"
	"net/url"
	"strings"
)

// Guarded refuses URLs that leave loopback in plain text, unless insecure allows that. No error shows a credential that
// a URL holds.
func Guarded(service string, insecure bool, urls ...string) error {
	for _, text := range urls {
		if !strings.Contains(text, "://") {
			text = "//" + text // Without the slashes, HOST:PORT would be read as a scheme.
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" {
			return fmt.Errorf("an address of %s is not a URL; "+
				"write SCHEME://HOST:PORT, and escape any special character in a password", service)
		}
		exposed := !usesTLS(u) && !isLoopback(u.Hostname())
		if exposed && !insecure {
			return fmt.Errorf("%s at %s would be reached in plain text; "+
				"use TLS, which `muster setup` prepares, or allow it with --insecure", service, u.Host)
		}
	}
	return nil
}

func usesTLS(u *url.URL) bool { return u.Scheme == "tls" || u.Scheme == "https" || u.Scheme == "wss" }

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
