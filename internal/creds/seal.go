package creds

import (
	"crypto/aes"
	"crypto/cipher"
)

// Seal returns data in a form that only a holder of the secret can read or make.
func (s Secret) Seal(purpose string, data []byte) []byte {
	return s.cipher(purpose).Seal(nil, nil, data, nil)
}

// Open returns what was sealed for the same purpose, and fails for anything else.
func (s Secret) Open(purpose string, sealed []byte) ([]byte, error) {
	return s.cipher(purpose).Open(nil, nil, sealed, nil)
}

func (s Secret) cipher(purpose string) cipher.AEAD {
	block, _ := aes.NewCipher(s.deriveKey("seal " + purpose)) // This fails only for a key of a wrong length.
	aead, _ := cipher.NewGCMWithRandomNonce(block)            // This fails only for a cipher other than AES.
	return aead
}
