package roster

import (
	"cmp"
	"context"
	"time"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/proto/peerv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// Hello gives a broker its place, and then does what the latest news of all of them calls for.
func (r *Roster) Hello(ctx context.Context, req *peerv1.HelloRequest) (*peerv1.HelloResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous := r.heard[req.GetId()]
	current := hello{HelloRequest: req, at: time.Now(), leaderIndex: r.replica.View.Get().Index()}
	r.heard[req.GetId()] = current

	// The log never stands still, so a broker has caught up once it has what the leader had at its previous hello.
	target := cmp.Or(previous.leaderIndex, current.leaderIndex)
	if err := r.enrol(ctx, req, req.GetIndex() >= target && req.GetLacksWorkdirs() == 0); err != nil {
		return nil, replica.Status(err)
	}
	if err := r.raise(ctx); err != nil {
		return nil, replica.Status(err)
	}
	if err := r.checkpoint(ctx); err != nil {
		return nil, replica.Status(err)
	}
	if r.reachesNATSInstead(previous, current) {
		r.yieldTo(ctx, req.GetId())
	}

	response := &peerv1.HelloResponse{Unreached: !r.reachable(req.GetId()), Index: target}
	response.Diverged = r.review(req.GetId()) == outvoted
	r.warnIfUnreached(req, previous.at)
	for _, server := range r.replica.Servers() {
		response.Addresses = append(response.Addresses, server.Address)
		if server.ID == req.GetId() {
			response.Voter = server.Voter
		}
	}
	return response, nil
}

// enrol brings Raft's list of servers in line with a hello: it adds the broker, gives it its vote, or notes its new address.
func (r *Roster) enrol(ctx context.Context, req *peerv1.HelloRequest, caughtUp bool) error {
	known, found := r.server(req.GetId())
	if !found {
		return r.add(ctx, req)
	}
	wanted := raftstore.Server{ID: req.GetId(), Address: req.GetAddress(), Voter: known.Voter || caughtUp}
	if wanted == known {
		return nil
	}
	return r.term.Put(ctx, wanted)
}

// add takes in a new broker, without a vote.
func (r *Roster) add(ctx context.Context, req *peerv1.HelloRequest) error {
	if err := r.term.Verify(ctx); err != nil {
		return err
	}
	if !req.GetEmpty() {
		return cause.BrokerNotEmpty.Err(nil)
	}
	if inForce := r.replica.View.Get().Level(); req.GetLevel() < inForce {
		return cause.BrokerTooOld.Err(cause.Args{"level": inForce, "supports": req.GetLevel()})
	}
	if err := r.freeAddress(ctx, req.GetAddress()); err != nil {
		return err
	}
	r.copies[req.GetId()] = r.count(disputed) > 0
	r.log.Info("a broker joins", "name", req.GetId(), "address", req.GetAddress())
	return r.term.Put(ctx, raftstore.Server{ID: req.GetId(), Address: req.GetAddress()})
}

// freeAddress removes a broker that is gone, and whose address a new one has: it is the same broker before its disk was emptied.
func (r *Roster) freeAddress(ctx context.Context, address string) error {
	for _, old := range r.replica.Servers() {
		if old.Address != address {
			continue
		}
		if r.calls(old.ID) {
			return cause.AddressTaken.Err(cause.Args{"broker": old.ID, "address": old.Address})
		}
		if err := r.term.Remove(ctx, old); err != nil {
			return err
		}
	}
	return nil
}

// reachesNATSInstead reports whether a broker reaches NATS while the leader, which can then schedule nothing, does not. It takes
// two hellos with the leader's own between them, to show that the leader is not merely the last to reconnect.
func (r *Roster) reachesNATSInstead(previous, current hello) bool {
	leader := r.heard[r.term.Leader.ID]
	leaderIsCutOff := leader.at.After(previous.at) && !leader.GetReachesNats()
	return leaderIsCutOff && previous.GetReachesNats() && current.GetReachesNats()
}

// warnIfUnreached logs, once a minute, that a broker keeps saying hello and does not answer Raft.
func (r *Roster) warnIfUnreached(req *peerv1.HelloRequest, previousHello time.Time) {
	id, now := req.GetId(), time.Now()
	hasJustCome := r.warnAt[id].IsZero() || now.Sub(previousHello) > patience
	if hasJustCome || r.reachable(id) {
		r.warnAt[id] = now.Add(patience)
		return
	}
	if now.After(r.warnAt[id]) {
		r.warnAt[id] = now.Add(time.Minute)
		r.log.Warn("a broker calls, but cannot be reached; check its --advertise", "name", id, "address", req.GetAddress())
	}
}
