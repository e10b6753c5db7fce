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

const (
	shortestSecret = 16
	byteOrderMark  = "\ufeff"
)

// ReadSecret returns the secret in a file. Once the file pinPath exists, the secret must be the one that wrote it: a
// broker with another secret would keep its seat in Raft, and turn away every caller. Until then, ReadSecret makes a
// secret if the file is missing.
func ReadSecret(path, pinPath string) (Secret, error) {
	pinned, err := os.ReadFile(pinPath)
	if errors.Is(err, fs.ErrNotExist) {
		return readOrCreateSecret(path)
	}
	if err != nil {
		return nil, err
	}
	secret, err := readSecret(path)
	missing := errors.Is(err, fs.ErrNotExist)
	changed := err == nil && secret.fingerprint() != string(pinned)
	if missing || changed {
		return nil, fmt.Errorf("%s is missing, or is not the secret with which this broker has served; "+
			"give the right --secret-file, or to change the secret on every broker, remove %s", path, pinPath)
	}
	return secret, err
}

// Pin writes a file by which ReadSecret knows the secret again, and from which nobody can learn the secret.
func (s Secret) Pin(path string) error {
	return renameio.WriteFile(path, []byte(s.fingerprint()), 0o600)
}

func (s Secret) fingerprint() string { return s.Derive("pin") }

func readSecret(path string) (Secret, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	secret := bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	if len(secret) < shortestSecret {
		return nil, fmt.Errorf("%s holds fewer than %d characters; "+
			"write a longer secret, or remove the file to have one made", path, shortestSecret)
	}
	return secret, nil
}

func readOrCreateSecret(path string) (Secret, error) {
	secret, err := readSecret(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	// Brokers on one host may try at once. A link replaces no file, so they all read the first broker's secret.
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := renameio.WriteFile(draft, []byte(rand.Text()+"\n"), 0o600); err != nil {
		return nil, fmt.Errorf("cannot make the secret %s: %w", path, err)
	}
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return readSecret(path)
}
