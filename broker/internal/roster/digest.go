package roster

import (
	"context"
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// The time between two checkpoints is 5 s, plus 100 times what the last digest took. So digests cost a state of any size at
// most a hundredth of a core.
const (
	checkpointInterval = 5 * time.Second
	restPerDigest      = 100
)

// checkpoint logs one if it is time, and there is something new to compare.
func (r *Roster) checkpoint(ctx context.Context) error {
	isAlone := len(r.replica.Servers()) == 1
	if isAlone || r.replica.View.Get().Level() < level.Checkpoints {
		return nil
	}
	own := r.replica.Digest.Get()
	isDue := time.Since(r.checkpointed) >= checkpointInterval+restPerDigest*own.Took
	if !isDue || !r.hasNewsSince(own.Index) {
		return nil
	}
	r.checkpointed = time.Now()
	_, err := r.term.Commit(ctx, &logv1.Command{Op: &logv1.Command_Checkpoint{Checkpoint: new(logv1.Checkpoint)}})
	return err
}

// hasNewsSince reports whether a command has followed a checkpoint, or a broker lacks its digest of that. One that has started
// from a later snapshot has none.
func (r *Roster) hasNewsSince(checkpoint uint64) bool {
	lacksDigest := func(server raftstore.Server) bool {
		return r.calls(server.ID) && r.heard[server.ID].GetCheckpoint() != checkpoint
	}
	return r.replica.View.Get().Index() > checkpoint || slices.ContainsFunc(r.replica.Servers(), lacksDigest)
}

// A verdict is what the voters' digests say of one broker's.
type verdict int

const (
	undecided verdict = iota
	agreed
	// disputed means that it differs from the leader's, and no majority says which is right.
	disputed
	outvoted
)

// review notes the verdict on a broker's latest digest, and logs it if that is news. The note outlasts the checkpoint, since a
// broker that has halted sends no further digest.
func (r *Roster) review(id string) verdict {
	was, is := r.verdicts[id], r.verdict(id)
	if was == outvoted || is == undecided {
		return was
	}
	r.verdicts[id] = is
	if is != was && is != agreed {
		h := r.heard[id]
		r.log.Error("a broker's state differs",
			"name", id, "address", h.GetAddress(), "command", h.GetCheckpoint(), "advice", advice[is])
	}
	return is
}

var advice = map[verdict]string{
	disputed: "its state differs from the leader's; either may be the wrong one. " +
		"Take a backup, and start the brokers that are down on their own directories",
	outvoted: "its state differs from the other brokers', so it halts; " +
		"move its data directory aside, and start it on an empty one",
}

// verdict judges a broker's latest digest by those of the same checkpoint.
func (r *Roster) verdict(id string) verdict {
	own := r.heard[id]
	if own.GetCheckpoint() == 0 {
		return undecided
	}
	p := poll{votes: map[string]int{}}
	for _, server := range r.replica.Servers() {
		if !server.Voter {
			continue
		}
		p.voters++
		if r.copies[server.ID] && r.count(disputed) > 0 {
			continue
		}
		if other := r.heard[server.ID]; other.GetCheckpoint() == own.GetCheckpoint() {
			p.votes[string(other.GetDigest())]++
			if server.ID == r.term.Leader.ID {
				p.leaders = string(other.GetDigest())
			}
		}
	}
	return p.judge(string(own.GetDigest()))
}

// A poll is the digests that the voters have for one checkpoint.
type poll struct {
	voters  int
	votes   map[string]int // by digest
	leaders string         // or empty, if it has not voted
}

// judge returns the verdict on a digest. Only a majority of the voters can outvote it: to go by the leader's would let
// one wrong state halt all the brokers that have the right one. And those that stay are a quorum, which it takes to replace
// the one that halts.
func (p poll) judge(digest string) verdict {
	for candidate, n := range p.votes {
		if 2*n <= p.voters {
			continue
		}
		if candidate == digest {
			return agreed
		}
		return outvoted
	}
	if p.leaders != "" && digest != p.leaders {
		return disputed
	}
	return undecided
}

// Differing counts the brokers whose state is disputed or outvoted.
func (r *Roster) Differing() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count(disputed) + r.count(outvoted)
}

func (r *Roster) count(v verdict) (brokers int) {
	for _, server := range r.replica.Servers() {
		if r.verdicts[server.ID] == v {
			brokers++
		}
	}
	return brokers
}
