// Package roster is the leader's list of the brokers. Each says hello twice a second, and the list follows from that:
// an empty broker is added and gets its vote when it has caught up, a moved one gets its new address, the feature
// level rises when all support it, and one whose state differs from the others' is told to halt.
package roster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/proto/peerv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// A broker is unreachable when it has not said hello for this long, or has not answered Raft.
const patience = 2 * time.Second

// Roster serves one term.
type Roster struct {
	peerv1.UnimplementedPeerServer
	replica *replica.Replica
	term    replica.Writer
	clocks  *peer.Clocks
	log     *slog.Logger
	began   time.Time

	mu    sync.Mutex
	heard map[string]hello // by id
	// warnAt says when to log that a broker which says hello is not reached.
	warnAt map[string]time.Time
	// checkpointed is when the latest checkpoint was logged, or the term began.
	checkpointed time.Time
	verdicts     map[string]verdict // by id
	// copies has the brokers that joined during a dispute. Their state is the leader's, so they cannot settle it.
	copies map[string]bool
}

// A hello is the latest that a broker has sent.
type hello struct {
	*peerv1.HelloRequest
	at time.Time
	// leaderIndex is how many commands the leader had applied then.
	leaderIndex uint64
}

// New returns the Roster of a term in which this broker leads.
func New(state *replica.Replica, term replica.Writer, clocks *peer.Clocks, log *slog.Logger) *Roster {
	now := time.Now()
	return &Roster{
		replica: state, term: term, clocks: clocks, log: log, began: now, checkpointed: now,
		heard: map[string]hello{}, warnAt: map[string]time.Time{}, verdicts: map[string]verdict{}, copies: map[string]bool{},
	}
}

// calls reports whether a broker has said hello lately.
func (r *Roster) calls(id string) bool {
	return id == r.term.Leader.ID || time.Since(r.heard[id].at) < patience
}

// reachable reports whether a broker calls, and answers Raft too. One that advertises a wrong address says hello, but is no part
// of any quorum.
func (r *Roster) reachable(id string) bool {
	return r.calls(id) && r.term.Reached(id, time.Now().Add(-patience))
}

// Yield passes the lead to another broker, if one can take it.
func (r *Roster) Yield(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.yieldToAny(ctx)
}

// yieldToAny passes the lead to the first other broker that is fit for it.
func (r *Roster) yieldToAny(ctx context.Context) {
	for _, server := range r.replica.Servers() {
		if server.ID != r.term.Leader.ID && r.isFitToLead(server) {
			r.term.Yield(ctx, server)
			return
		}
	}
}

// yieldTo passes the lead to one broker, if that is fit for it.
func (r *Roster) yieldTo(ctx context.Context, id string) {
	if server, found := r.server(id); found && r.isFitToLead(server) {
		r.term.Yield(ctx, server)
	}
}

func (r *Roster) isFitToLead(server raftstore.Server) bool {
	return server.Voter && r.reachable(server.ID) && r.problem(server.ID) == ""
}

// server returns a broker as Raft knows it.
func (r *Roster) server(id string) (_ raftstore.Server, found bool) {
	for _, server := range r.replica.Servers() {
		if server.ID == id {
			return server, true
		}
	}
	return raftstore.Server{}, false
}

// isNew reports whether the term is so young that some brokers may not have said hello yet.
func (r *Roster) isNew() bool { return time.Since(r.began) < patience }

// problem says why a broker should not lead, or nothing.
func (r *Roster) problem(id string) string {
	if message, differs := advice[r.verdicts[id]]; differs {
		return message
	}
	if err := clock.Check(r.clocks.Offset(id)); err != nil {
		return err.Error()
	}
	return ""
}

// Brokers returns them all with their status, by name.
func (r *Roster) Brokers() (brokers []*musterv1.Broker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, server := range r.replica.Servers() {
		brokers = append(brokers, &musterv1.Broker{Name: server.ID, Address: server.Address, Status: r.status(server)})
	}
	slices.SortFunc(brokers, func(a, b *musterv1.Broker) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return brokers
}

func (r *Roster) status(server raftstore.Server) *musterv1.BrokerStatus {
	view := r.replica.View.Get()
	heard := r.heard[server.ID]
	status := &musterv1.BrokerStatus{
		Role: musterv1.BrokerStatus_Follower, Level: view.Level(), SupportedLevel: heard.GetLevel(),
		Message: cmp.Or(r.problem(server.ID), r.holdsLevelBack(server.ID)),
	}
	if lacks := heard.GetLacksWorkdirs(); lacks > 0 && status.GetMessage() == "" {
		status.Message = fmt.Sprint("workdirs that it has yet to copy: ", lacks)
	}
	if heard.leaderIndex > heard.GetIndex() {
		status.Lag = uint32(heard.leaderIndex - heard.GetIndex())
	}
	switch {
	case server.ID == r.term.Leader.ID:
		status.Role = musterv1.BrokerStatus_Leader
		status.Lag = 0
	case !r.reachable(server.ID):
		status.Role = musterv1.BrokerStatus_Unreachable
		status.Lag = uint32(view.Index() - heard.GetIndex())
	case !server.Voter:
		status.Role = musterv1.BrokerStatus_Joining
	}
	return status
}
