package roster

import (
	"context"
	"time"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// Checkpoints are this far apart, and so many times as long again as a digest takes. So digests cost any state about a
// hundredth of a core.
const (
	checkpointInterval = 5 * time.Second
	restPerDigest      = 100
)

// checkpoint logs one if it is time, and there is something new to compare.
func (r *Roster) checkpoint(ctx context.Context) error {
	view, own, servers := r.replica.View.Get(), r.replica.Digest.Get(), r.replica.Servers()
	if len(servers) == 1 || view.Level() < level.Checkpoints || time.Since(r.checkpointed) < checkpointInterval+restPerDigest*own.Took {
		return nil
	}
	news := view.Index() > own.Index
	for _, server := range servers {
		// A broker that has started from a later snapshot has no digest.
		news = news || r.calls(server.ID) && r.heard[server.ID].GetCheckpoint() != own.Index
	}
	if !news {
		return nil
	}
	r.checkpointed = time.Now()
	_, err := r.term.Commit(ctx, &logv1.Command{Op: &logv1.Command_Checkpoint{Checkpoint: new(logv1.Checkpoint)}})
	return err
}

// A verdict is what the voters' digests say of one broker's.
type verdict int

const (
	unopposed verdict = iota
	// disputed means that it differs from the leader's, and too few voters have spoken to tell which is right.
	disputed
	outvoted
)

// verdict judges a broker's latest digest by those of the same checkpoint.
func (r *Roster) verdict(id string) verdict {
	own := r.heard[id]
	if own.GetCheckpoint() == 0 {
		return unopposed
	}
	p := poll{votes: map[string]int{}}
	for _, server := range r.replica.Servers() {
		if !server.Voter {
			continue
		}
		p.voters++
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

// judge goes by the majority, and by the leader only if there can be none. Otherwise one leader with a wrong state would
// halt all the brokers that have the right one, and their operator would be told to empty them.
func (p poll) judge(digest string) verdict {
	right, cast := "", 0
	for candidate, n := range p.votes {
		cast += n
		if 2*n > p.voters {
			right = candidate
		}
	}
	if right == "" && cast == p.voters {
		right = p.leaders
	}
	switch {
	case right != "" && digest != right:
		return outvoted
	case right == "" && p.leaders != "" && digest != p.leaders:
		return disputed
	}
	return unopposed
}
