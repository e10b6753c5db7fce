// Package agents tests agents that run apart from the brokers: their restarts, silence and standbys, and draining.
package agents
