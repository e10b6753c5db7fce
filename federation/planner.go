package federation

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/admit"
	"github.com/muster-sched/muster/federation/internal/explain"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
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
	return &Round{v, p.p.Round(v.v, state.Time(now.UnixNano()))}
}

// Round is a plan, and the shares and reasons that were worked out for it. Any number of goroutines may read it.
type Round struct {
	view *View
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
		status.Reason, status.Message = explain.Reason(r.r, r.view.waiter(r.view.v.Job(id)))
	}
	return doc
}

// Queues returns every queue with its shares, by name.
func (r *Round) Queues() []*musterv1.Queue { return slices.Collect(r.QueuesFrom("")) }

// QueuesFrom yields those, starting at the given name. Each has a share in every cluster, so a page should stop early.
func (r *Round) QueuesFrom(first string) iter.Seq[*musterv1.Queue] {
	return func(yield func(*musterv1.Queue) bool) {
		v := r.view.v
		shares, check, models := r.r.Tree.Shares(v), admit.NewQuotaCheck(v), v.ModelNames()
		for name, queue := range v.Queues.From(first) {
			doc := proto.CloneOf(cmp.Or(queue.Spec, &musterv1.Queue{Name: name}))
			doc.Status = queueStatus(v, models, queue, shares[name])
			inTree, share := r.r.Tree.Queue(name), shares[name].InFleet
			if !inTree.Past.IsZero() {
				doc.Status.PastUse = v.Resources.Quantities(v.Resources.Rounded(inTree.Past))
			}
			doc.Status.Warning = cmp.Or(check.Warning(queue), explain.LowIdeal(v, r.r.Tree, inTree, share), explain.NoneAlong(v, inTree, share))
			if !yield(doc) {
				return
			}
		}
	}
}

// queueStatus has a share of each of the given models, and of any other that the queue has a quota of or still uses.
func queueStatus(v *state.View, models []string, queue *state.Queue, shares *queues.Shares) *musterv1.QueueStatus {
	quantities := func(amounts resource.Vector) map[string]string {
		if amounts.IsZero() {
			return nil // Most are, and there are four for each queue in each cluster.
		}
		return v.Resources.Quantities(amounts)
	}
	status := &musterv1.QueueStatus{
		Guarantee: quantities(queue.Guarantee),
		Used:      quantities(shares.InFleet.Used),
		Pending:   quantities(shares.InFleet.Pending),
		Ideal:     quantities(shares.InFleet.Ideal),
		Clusters:  make(map[string]*musterv1.LocalShare, v.Clusters.Len()),
	}
	local := func(segment state.Segment) *musterv1.LocalShare {
		share := cmp.Or(shares.In[segment], new(queues.Share))
		return &musterv1.LocalShare{
			Guarantee: quantities(queue.Guarantees[segment]),
			Used:      quantities(share.Used), Pending: quantities(share.Pending), Ideal: quantities(share.Ideal),
		}
	}
	for cluster, record := range v.Clusters.All() {
		if !record.Deleted {
			status.Clusters[cluster] = local(state.Segment{Cluster: cluster})
		}
	}
	for segment := range queue.Guarantees {
		if segment.Model != "" {
			models = append(slices.Clip(models), segment.Model)
		}
	}
	for segment := range shares.In {
		if segment.Model != "" && !slices.Contains(models, segment.Model) {
			models = append(slices.Clip(models), segment.Model)
		}
	}
	for _, model := range models {
		if status.GpuModels == nil {
			status.GpuModels = map[string]*musterv1.LocalShare{}
		}
		status.GpuModels[model] = local(state.Segment{Model: model})
	}
	return status
}
