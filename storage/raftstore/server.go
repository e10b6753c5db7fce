package raftstore

import (
	"strings"

	"github.com/hashicorp/raft"
)

// Server is one member of a Raft cluster.
type Server struct {
	ID, Address string
	Voter       bool
}

// target returns the server's address for package raft, ID@ADDRESS. It has the id too, since a new server may take the
// address of a server that is not yet removed.
func (s Server) target() raft.ServerAddress { return raft.ServerAddress(s.ID + "@" + s.Address) }

// serverAt reads a target. A target does not say whether its server votes, so the result is a voter.
func serverAt(target raft.ServerAddress) Server {
	id, address, _ := strings.Cut(string(target), "@")
	return Server{ID: id, Address: address, Voter: true}
}

// configurationOf returns a Raft cluster in which all the servers vote.
func configurationOf(servers []Server) raft.Configuration {
	var configuration raft.Configuration
	for _, server := range servers {
		member := raft.Server{ID: raft.ServerID(server.ID), Address: server.target()}
		configuration.Servers = append(configuration.Servers, member)
	}
	return configuration
}
