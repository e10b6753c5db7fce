// Package replay runs a trace through the production State and Planner, on a virtual clock.
//
// It stands in for the log and the agents only: commands are applied as they are made, pods start and stop in no
// time, and the scheduler never sees how long a job will run.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/btree"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	defaultQueue = "default"
	// A job that is preempted keeps its progress, and takes this much longer.
	restartCost = time.Minute
)

// The state takes time 0 for never, so the virtual clock starts a second later.
var epoch = time.Unix(1, 0)

var agent = &logv1.Agent{Id: "replay", Run: 1}

type replay struct {
	*Schedule
	state   *federation.State
	planner *federation.Planner
	queues  map[string]bool

	now                 time.Duration
	submitted, finished int
	ends                *btree.BTreeG[end]
}

// An end is when a running job will finish. The job is an index of the trace's, which is one less than its id.
type end struct {
	at  time.Duration
	job int
}

func (a end) less(b end) bool { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job)) < 0 }

// Run replays a trace on a fleet. It makes the queues that the fleet lacks, with no guarantee. It calls progress at each
// step of the clock.
func Run(ctx context.Context, settings federation.Settings, fleet *document.Fleet, trace *Trace, progress func(finished, total int)) (*Schedule, error) {
	if err := settings.Check(); err != nil {
		return nil, err
	}
	r := &replay{
		Schedule: &Schedule{fleet: fleet, trace: trace, runs: make([][]run, len(trace.jobs))},
		state:    federation.NewState(), planner: federation.NewPlanner(settings),
		queues: map[string]bool{}, ends: btree.NewG(16, end.less),
	}
	if err := r.found(); err != nil {
		return nil, err
	}
	if err := r.checkQueues(); err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		if err := errors.Join(r.finishDue(), r.submitDue()); err != nil {
			return nil, err
		}
		var round *federation.Round
		if waiting := r.submitted - r.finished - r.ends.Len(); waiting > 0 {
			round = r.planner.Round(r.state.Peek(), epoch.Add(r.now))
			if plan := round.Plan(); plan != nil {
				if err := r.carryOut(plan); err != nil {
					return nil, err
				}
				continue
			}
		}
		if progress(r.finished, len(trace.jobs)); r.finished == len(trace.jobs) {
			return r.Schedule, nil
		}
		if err := r.advance(round); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func (r *replay) apply(commands ...*logv1.Command) error {
	for _, command := range commands {
		command.Time = epoch.Add(r.now).UnixNano()
		if _, err := r.state.Apply(command); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) admitAndApply(commands ...*logv1.Command) error {
	admitted, err := r.state.Peek().Admit(epoch.Add(r.now), commands...)
	if err != nil {
		return err
	}
	return r.apply(admitted...)
}

func (r *replay) submit(docs ...*musterv1.Document) error {
	return r.admitAndApply(&logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: docs}}})
}

// found sets up the fleet. Whatever backend a cluster names, nothing runs.
func (r *replay) found() error {
	if err := r.apply(&logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: federation.SupportedLevel}}}); err != nil {
		return err
	}
	if err := r.submit(r.fleet.Documents...); err != nil {
		return err
	}
	for _, doc := range r.fleet.Documents {
		r.queues[doc.GetQueue().GetName()] = true
	}
	for _, cluster := range r.fleet.Clusters {
		if err := r.admitAndApply(protocol.Join(r.state.View(), cluster.GetName(), agent, protocol.Inventory(cluster))...); err != nil {
			return fmt.Errorf("cluster %q: %w", cluster.GetName(), err)
		}
	}
	return nil
}

func bareQueue(name string) *musterv1.Document {
	return &musterv1.Document{Kind: &musterv1.Document_Queue{Queue: &musterv1.Queue{Name: name}}}
}

// checkQueues checks the names of the queues that will be made. One that differs from another only in case is taken for
// a slip, which would silently cost its jobs their guarantee.
func (r *replay) checkQueues() error {
	spellings := map[string]string{}
	for _, doc := range r.fleet.Documents {
		spellings[strings.ToLower(doc.GetQueue().GetName())] = doc.GetQueue().GetName()
	}
	for _, j := range r.trace.jobs {
		switch other, seen := spellings[strings.ToLower(j.queue)]; {
		case r.queues[j.queue] || other == j.queue:
			continue
		case seen:
			return r.trace.errorAt(j.line, fmt.Errorf("queue %q differs from %q only in case; spell them alike, or put both in the fleet file", j.queue, other))
		}
		if refusal := musterv1.AsRefusal(federation.Check(bareQueue(j.queue))); refusal != nil {
			return r.trace.errorAt(j.line, fmt.Errorf("cluster: %s", refusal.GetMessage()))
		}
		spellings[strings.ToLower(j.queue)] = j.queue
	}
	return nil
}

func (r *replay) submitDue() error {
	for ; r.submitted < len(r.trace.jobs) && r.trace.jobs[r.submitted].submit <= r.now; r.submitted++ {
		j := r.trace.jobs[r.submitted]
		var docs []*musterv1.Document
		if !r.queues[j.queue] {
			r.queues[j.queue] = true
			docs = append(docs, bareQueue(j.queue))
		}
		doc := &musterv1.Job{
			Name: strconv.Itoa(r.submitted), Queue: j.queue, MaxClusters: new(int32(len(r.fleet.Clusters))),
			PodSets: []*musterv1.PodSet{{Count: &j.pods, Command: []string{"true"}, Resources: map[string]string{r.trace.resource: strconv.Itoa(int(j.size))}}},
		}
		if j.limit > 0 {
			doc.TimeLimit = j.limit.String()
		}
		if err := r.submit(append(docs, &musterv1.Document{Kind: &musterv1.Document_Job{Job: doc}})...); err != nil {
			return r.trace.errorAt(j.line, err)
		}
	}
	return nil
}

// carryOut applies a plan, takes each of its placements through both phases, and stops its victims.
func (r *replay) carryOut(plan *logv1.Plan) error {
	err := r.apply(&logv1.Command{Op: &logv1.Command_Plan{Plan: plan}})
	for _, placement := range plan.GetPlacements() {
		i := int(placement.GetJob() - 1)
		left := r.trace.jobs[i].run
		for _, earlier := range r.runs[i] {
			left += restartCost - (earlier.end - earlier.start)
		}
		r.runs[i] = append(r.runs[i], run{r.now, r.now + left, placement})
		r.ends.ReplaceOrInsert(end{r.now + left, i})
		err = errors.Join(err, r.report(placement, logv1.Progress_Prepared, nil), r.report(placement, logv1.Progress_Running, nil))
	}
	for _, hold := range plan.GetHolds() {
		for _, victim := range hold.GetVictims() {
			i := int(victim.GetJob() - 1)
			r.ends.Delete(end{r.last(i).end, i})
			r.last(i).end = r.now
			err = errors.Join(err, r.report(r.last(i).placement, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped}))
		}
	}
	return err
}

// finishDue also deletes the jobs, so that the state's size follows the backlog and not the trace.
func (r *replay) finishDue() (err error) {
	for next, ok := r.ends.Min(); ok && next.at <= r.now && err == nil; next, ok = r.ends.Min() {
		r.ends.DeleteMin()
		r.finished++
		placement := r.last(next.job).placement
		err = errors.Join(
			r.report(placement, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Completed}),
			r.apply(&logv1.Command{Op: &logv1.Command_Delete{Delete: &logv1.Delete{Kind: &logv1.Delete_Job{Job: strconv.Itoa(next.job)}}}}))
	}
	return err
}

// report speaks for the agent of each of a placement's clusters.
func (r *replay) report(p *logv1.Placement, progress logv1.Progress, outcome *logv1.Outcome) (err error) {
	reports := []*logv1.Report{{Job: p.GetJob(), Attempt: p.GetAttempt(), Progress: progress, Outcome: outcome}}
	for _, cluster := range clustersOf(p) {
		err = errors.Join(err, r.apply(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: reports}}}))
	}
	return err
}

// advance sets the clock to the next submission, end or timer. If there is none, the jobs that wait always will.
// The round is nil if none waits.
func (r *replay) advance(round *federation.Round) error {
	const never = 2*longest + 1
	next := never
	if r.submitted < len(r.trace.jobs) {
		next = r.trace.jobs[r.submitted].submit
	}
	if first, ok := r.ends.Min(); ok {
		if first.at > longest {
			return r.trace.errorAt(r.trace.jobs[first.job].line, errors.New("the job would end more than 100 years after the first began; use a shorter trace"))
		}
		next = min(next, first.at)
	}
	if round != nil && !round.Next().IsZero() {
		next = min(next, round.Next().Sub(epoch))
	}
	if r.now = next; next != never {
		return nil
	}
	i := slices.IndexFunc(r.runs, func(runs []run) bool { return runs == nil })
	stuck := r.trace.jobs[i]
	return r.trace.errorAt(stuck.line, fmt.Errorf("job %s can never start, and %d in all cannot: %s",
		stuck.id, len(r.runs)-r.finished, round.Job(federation.JobID(i+1)).GetStatus().GetMessage()))
}
