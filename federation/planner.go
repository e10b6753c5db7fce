package federation

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/admit"
	"github.com/muster-sched/muster/federation/internal/explain"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Planner runs rounds. What it keeps between them only saves work. It is not safe for concurrent use.
type Planner struct{ p *round.Planner }

// NewPlanner returns a Planner with nothing cached. The settings must pass their Check.
func NewPlanner(s Settings) *Planner { return &Planner{round.NewPlanner(s.complete())} }

// Round decides what should happen to v at the given time.
func (p *Planner) Round(v *View, now time.Time) *Round {
	at := state.Time(now.UnixNano())
	return &Round{v, at, p.p.Round(v.v, at)}
}

// Round is a plan, and the shares and reasons that were worked out for it. Any number of goroutines may read it.
type Round struct {
	view *View
	now  state.Time
	r    *round.Round
}

// View returns the View that the round ran on.
func (r *Round) View() *View { return r.view }

// Next returns when another round is due even if nothing changes, or the zero time.
func (r *Round) Next() time.Time {
	if r.r.Next == 0 {
		return time.Time{}
	}
	return r.r.Next.Wall()
}

// Job is View.Job, with the reason for which the job waits, if it does.
func (r *Round) Job(id JobID) *musterv1.Job {
	doc := r.view.Job(id)
	if status := doc.GetStatus(); status.GetState() == state.Pending {
		status.Reason, status.Message = explain.Reason(r.r, r.view.v.Jobs.Get(id))
	}
	return doc
}

// Queues returns every queue with its shares, by name.
func (r *Round) Queues() (all []*musterv1.Queue) {
	v, shares, quotas := r.view.v, r.r.Tree.Shares(r.view.v), admit.NewQuotas(r.view.v)
	local := func(s queues.Share) *musterv1.LocalShare {
		return &musterv1.LocalShare{Used: v.Resources.Quantities(s.Used), Pending: v.Resources.Quantities(s.Pending), Ideal: v.Resources.Quantities(s.Ideal)}
	}
	for name, queue := range v.Queues.All() {
		global := local(shares[state.Pair{Group: name}])
		status := &musterv1.QueueStatus{
			Used: global.Used, Pending: global.Pending, Ideal: global.Ideal, Warning: quotas.Warning(queue),
			Guarantee: v.Resources.Quantities(queue.Guarantee), Clusters: map[string]*musterv1.LocalShare{},
		}
		for cluster, record := range v.Clusters.All() {
			if !record.Deleted {
				status.Clusters[cluster] = local(shares[state.Pair{Group: name, Name: cluster}])
				status.Clusters[cluster].Guarantee = v.Resources.Quantities(queue.Guarantees[cluster])
			}
		}
		doc := proto.CloneOf(cmp.Or(queue.Spec, &musterv1.Queue{Name: name}))
		doc.Status = status
		all = append(all, doc)
	}
	return all
}
