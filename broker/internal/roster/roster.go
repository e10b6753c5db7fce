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

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/proto/logv1"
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
	// complain says when to log that a broker which says hello is not reached.
	complain map[string]time.Time
	// checkpointed is when the latest checkpoint was logged, or the term began.
	checkpointed time.Time
	verdicts     map[string]verdict // by id
	// copies has the brokers that joined during a dispute. Their state is the leader's, so they cannot settle it.
	copies map[string]bool
}

type hello struct {
	*peerv1.HelloRequest
	at    time.Time
	index uint64 // the leader's, then
}

// New returns the Roster of a term in which this broker leads.
func New(state *replica.Replica, term replica.Writer, clocks *peer.Clocks, log *slog.Logger) *Roster {
	now := time.Now()
	return &Roster{
		replica: state, term: term, clocks: clocks, log: log, began: now, checkpointed: now,
		heard: map[string]hello{}, complain: map[string]time.Time{}, verdicts: map[string]verdict{}, copies: map[string]bool{},
	}
}

// Hello gives a broker its place, and then does what the latest news of all of them calls for.
func (r *Roster) Hello(ctx context.Context, req *peerv1.HelloRequest) (*peerv1.HelloResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.heard[req.GetId()]
	r.heard[req.GetId()] = hello{req, time.Now(), r.replica.View.Get().Index()}
	caughtUp := req.GetIndex() >= cmp.Or(last.index, r.heard[req.GetId()].index)
	if err := r.place(ctx, req, caughtUp); err != nil {
		return nil, replica.Status(err)
	}
	if err := r.raise(ctx); err != nil {
		return nil, replica.Status(err)
	}
	if err := r.checkpoint(ctx); err != nil {
		return nil, replica.Status(err)
	}
	// A leader that is cut off from NATS can schedule nothing. Two hellos show that it is not merely the last to reconnect.
	if self := r.heard[r.term.Leader.ID]; last.GetReachesNats() && req.GetReachesNats() && self.at.After(last.at) && !self.GetReachesNats() {
		r.yield(ctx, req.GetId())
	}
	response := &peerv1.HelloResponse{Unreached: !r.reachable(req.GetId()), Index: cmp.Or(last.index, r.heard[req.GetId()].index)}
	response.Diverged = r.review(req.GetId()) == outvoted
	if due := r.complain[req.GetId()]; !response.Unreached || due.IsZero() || time.Since(last.at) > patience {
		r.complain[req.GetId()] = time.Now().Add(patience)
	} else if time.Now().After(due) {
		r.complain[req.GetId()] = time.Now().Add(time.Minute)
		r.log.Warn("a broker calls, but cannot be reached; check its --advertise", "name", req.GetId(), "address", req.GetAddress())
	}
	for _, server := range r.replica.Servers() {
		response.Addresses = append(response.Addresses, server.Address)
		response.Voter = response.Voter || server.Voter && server.ID == req.GetId()
	}
	return response, nil
}

func (r *Roster) place(ctx context.Context, req *peerv1.HelloRequest, caughtUp bool) error {
	servers := r.replica.Servers()
	wanted := raftstore.Server{ID: req.GetId(), Address: req.GetAddress()}
	if i := slices.IndexFunc(servers, func(s raftstore.Server) bool { return s.ID == wanted.ID }); i >= 0 {
		if wanted.Voter = servers[i].Voter || caughtUp; wanted == servers[i] {
			return nil
		}
		return r.term.Put(ctx, wanted)
	}

	if err := r.term.Verify(ctx); err != nil {
		return err
	}
	switch level := r.replica.View.Get().Level(); {
	case !req.GetEmpty():
		return status.Error(codes.FailedPrecondition, "it was removed, or its data is another federation's; empty its data directory to have it join")
	case req.GetLevel() < level:
		return status.Errorf(codes.FailedPrecondition, "they are at feature level %d, and it supports only %d; run a later version", level, req.GetLevel())
	}
	// One that is gone, and whose address the new broker has, is the same broker before its disk was emptied.
	for _, old := range servers {
		if old.Address == wanted.Address && r.calls(old.ID) {
			return status.Errorf(codes.Unavailable, "broker %s has the address %s too; give each its own --advertise", old.ID, old.Address)
		} else if old.Address == wanted.Address {
			if err := r.term.Remove(ctx, old); err != nil {
				return err
			}
		}
	}
	r.copies[wanted.ID] = r.count(disputed) > 0
	r.log.Info("a broker joins", "name", wanted.ID, "address", wanted.Address)
	return r.term.Put(ctx, wanted)
}

func (r *Roster) calls(id string) bool {
	return id == r.term.Leader.ID || time.Since(r.heard[id].at) < patience
}

// reachable takes both directions: a broker that advertises a wrong address says hello, but is no part of any quorum.
func (r *Roster) reachable(id string) bool {
	return r.calls(id) && r.term.Reached(id, time.Now().Add(-patience))
}

// Yield passes the lead to another broker, if one can take it.
func (r *Roster) Yield(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.yield(ctx, "")
}

// yield takes the empty id for any.
func (r *Roster) yield(ctx context.Context, id string) {
	for _, server := range r.replica.Servers() {
		wanted := server.ID == id || id == "" && server.ID != r.term.Leader.ID
		if wanted && server.Voter && r.reachable(server.ID) && r.problem(server.ID) == "" {
			r.term.Yield(ctx, server)
			return
		}
	}
}

// Remove takes out the broker with that name or address, unless the rest would have no quorum.
//
// Raft keeps no receipts for its own changes. So the mark, a command that does nothing, is logged first: if the broker
// is gone and the mark has a receipt, then this request has been here before.
func (r *Roster) Remove(ctx context.Context, name string, mark *logv1.Command) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	servers := r.replica.Servers()
	i := slices.IndexFunc(servers, func(s raftstore.Server) bool { return s.ID == name || s.Address == name })
	if i < 0 && r.replica.View.Get().Answered(mark.GetRequest()) {
		return nil
	} else if i < 0 {
		return &musterv1.Refusal{Kind: musterv1.Refusal_NotFound, Message: fmt.Sprintf("there is no broker %q; `muster get brokers` lists them", name)}
	}
	voters, up := 0, 0
	for _, server := range servers {
		if server.Voter && server != servers[i] {
			if voters++; r.reachable(server.ID) {
				up++
			}
		}
	}
	switch {
	case 2*up <= voters && time.Since(r.began) < patience:
		return status.Error(codes.Unavailable, "the leader is new, and has yet to hear from the other brokers; try again")
	case 2*up <= voters:
		message := fmt.Sprintf("without broker %s, %d of %d brokers would be up, which is no quorum; first add one, or remove those that are down", name, up, voters)
		return &musterv1.Refusal{Kind: musterv1.Refusal_Conflict, Message: message}
	case servers[i].ID == r.term.Leader.ID:
		r.yield(ctx, "")
		return status.Error(codes.Unavailable, "the broker was the leader, and is passing that on; try again")
	}
	if _, err := r.term.Commit(ctx, mark); err != nil {
		return replica.Status(err)
	}
	return replica.Status(r.term.Remove(ctx, servers[i]))
}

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
	view := r.replica.View.Get()
	for _, server := range r.replica.Servers() {
		h := r.heard[server.ID]
		s := &musterv1.BrokerStatus{Role: musterv1.BrokerStatus_Follower, Lag: uint32(h.index - min(h.index, h.GetIndex())), Level: view.Level(), SupportedLevel: h.GetLevel()}
		s.Message = cmp.Or(r.problem(server.ID), r.holdsLevelBack(server.ID))
		switch {
		case server.ID == r.term.Leader.ID:
			s.Role, s.Lag = musterv1.BrokerStatus_Leader, 0
		case !r.reachable(server.ID):
			s.Role, s.Lag = musterv1.BrokerStatus_Unreachable, uint32(view.Index()-h.GetIndex())
		case !server.Voter:
			s.Role = musterv1.BrokerStatus_Joining
		}
		brokers = append(brokers, &musterv1.Broker{Name: server.ID, Address: server.Address, Status: s})
	}
	slices.SortFunc(brokers, func(a, b *musterv1.Broker) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return brokers
}
