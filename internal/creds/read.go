package creds

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"
)

const shortestSecret = 16

// ReadSecret returns the secret in a file. If there is a pin, it must be the secret that wrote that: a broker with
// another would keep its seat, and turn away every caller. Otherwise a file that is missing is made.
func ReadSecret(path, pin string) (Secret, error) {
	pinned, err := os.ReadFile(pin)
	if errors.Is(err, fs.ErrNotExist) {
		return readSecret(path, true)
	} else if err != nil {
		return nil, err
	}
	secret, err := readSecret(path, false)
	if errors.Is(err, fs.ErrNotExist) || err == nil && secret.Derive("pin") != string(pinned) {
		err = fmt.Errorf("%s is missing, or is not the secret with which this broker has served; give the right --secret-file, "+
			"or to change the secret on every broker, remove %s", path, pin)
	}
	return secret, err
}

// Pin writes a file by which ReadSecret knows the secret again, and from which nobody can learn it.
func (s Secret) Pin(path string) error {
	return renameio.WriteFile(path, []byte(s.Derive("pin")), 0o600)
}

func readSecret(path string, create bool) (Secret, error) {
	data, err := os.ReadFile(path)
	if create && errors.Is(err, fs.ErrNotExist) {
		// Brokers on one host may try at once. A link replaces no file, so they all read the first one's.
		draft := path + "." + rand.Text()
		defer os.Remove(draft)
		if err := renameio.WriteFile(draft, []byte(rand.Text()+"\n"), 0o600); err != nil {
			return nil, fmt.Errorf("cannot make the secret %s: %w", path, err)
		}
		if err = os.Link(draft, path); err == nil || errors.Is(err, fs.ErrExist) {
			data, err = os.ReadFile(path)
		}
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); err == nil && len(data) < shortestSecret {
		err = fmt.Errorf("%s holds fewer than %d characters; write a longer secret, or remove the file to have one made", path, shortestSecret)
	}
	return data, err
}
