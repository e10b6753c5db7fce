package auth

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"
)

const shortestSecret = 16

// Secret is what the brokers of one federation share. Their tokens follow from it.
type Secret []byte

// ReadSecret returns the secret in a file, which it makes if there is none.
func ReadSecret(path string) (Secret, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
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

// Admin returns the token that may do everything in the admin API.
func (s Secret) Admin() string { return s.derive("admin") }

// Peer returns the token with which brokers call each other.
func (s Secret) Peer() string { return s.derive("peer") }

func (s Secret) derive(purpose string) string {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil)[:20])
}
