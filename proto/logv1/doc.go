// Package logv1 holds what brokers store: the commands of the Raft log and the records of a snapshot.
package logv1
