package member

import (
	"context"
	"errors"
	"io"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// This file has what goes over streams: workdirs that the agent fetches, and sessions that the leader opens.

func (a *agent) fetchWorkdir(ctx context.Context, job uint64, w io.Writer) error {
	stream, err := a.streams.DialLeader(ctx, a.address, &busv1.Open{Purpose: &busv1.Open_WorkdirOf{WorkdirOf: job}})
	if err != nil {
		return err
	}
	_, err = stream.WriteTo(w)
	stream.Close(err)
	return err
}

// allowedSessions returns the abilities for sessions that the operator has left on.
func (cfg Config) allowedSessions() (allowed ability.Set) {
	if !cfg.NoExec {
		allowed |= ability.Exec
	}
	if !cfg.NoPortForward {
		allowed |= ability.PortForward
	}
	return allowed
}

// serveSession checks for itself what the operator allows, and does not leave that to the brokers.
func (a *agent) serveSession(ctx context.Context, _ string, open *busv1.Open, stream *bus.Stream) error {
	session := pod.NewSession(open.GetSession(),
		func(request *musterv1.SessionRequest) error { return stream.Recv(request) },
		func(response *musterv1.SessionResponse) error { return stream.Send(response) })
	needs := ability.Exec
	if session.IsForward() {
		needs = ability.PortForward
	}
	if !a.cfg.allowedSessions().Has(needs) {
		return errors.New("the agent has that turned off")
	}
	return a.backend.Serve(ctx, session)
}

// A pruningBackend also drops a pruned job's workdir from the cache.
type pruningBackend struct {
	backend
	archives *pod.ArchiveCache
}

func (b pruningBackend) Prune(job uint64) error {
	b.archives.Prune(job)
	return b.backend.Prune(job)
}
