// Package brokers tests the brokers' replication and membership, and backups and restores.
package brokers
