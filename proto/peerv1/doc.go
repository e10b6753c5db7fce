// Package peerv1 holds the calls between brokers, other than Raft's own.
package peerv1
