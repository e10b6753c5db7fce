// Package security tests who may do what, and how much: roles, tokens, TLS, clusters' credentials and limits.
package security
