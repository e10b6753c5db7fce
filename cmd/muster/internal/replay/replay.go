// Package replay runs a trace through the production State and Planner, on a virtual clock.
//
// It stands in for the log and the agents only: commands are applied as they are made, pods start and stop in no
// time, and the scheduler never sees how long a job will run. It also reads traces, and writes one of a live federation.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	// A job that is set back by so many of those is taken to make no progress.
	mostLostRestarts = 1000
)

// The state takes time 0 for never, so the virtual clock starts a second later.
var epoch = time.Unix(1, 0)

var agent = &logv1.Agent{Id: "replay", Run: 1}

// A replay is a Schedule in the making.
type replay struct {
	schedule *Schedule
	fleet    *document.Fleet
	trace    *Trace
	state    *federation.State
	planner  *federation.Planner
	// queues has the names of those that the state has.
	queues        map[string]bool
	hasTimeLimits bool

	now time.Duration
	// These count the trace's jobs. Those that are submitted are its first.
	submitted, finished int
	ends                *btree.BTreeG[end]
}

// An end is when a running job will finish. The job is an index of the trace's, which is one less than its id.
type end struct {
	at  time.Duration
	job int
}

func (a end) less(b end) bool { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job)) < 0 }

// Run replays a trace on a fleet. It makes the queues that the fleet lacks, with no guarantee, and ignores the resources
// other than GPUs that it lacks. It leaves the trace as it was, and calls progress at each step of the clock.
func Run(
	ctx context.Context, settings federation.Settings, fleet *document.Fleet, trace *Trace, progress func(finished, total int),
) (*Schedule, error) {
	if err := settings.Check(); err != nil {
		return nil, err
	}
	fitter := newFitter(fleet)
	trace, err := fitter.fit(trace)
	if err != nil {
		return nil, err
	}
	if hasTimeLimits(fleet) {
		trace = trace.clone()
	}
	resource := mainResource(trace.jobs)
	r := &replay{
		schedule: &Schedule{
			fleet: fleet, trace: trace, resource: resource, capacity: fitter.capacity[resource],
			attempts: make([][]attempt, len(trace.jobs)),
		},
		fleet:         fleet,
		trace:         trace,
		state:         federation.NewState(),
		planner:       federation.NewPlanner(settings),
		queues:        map[string]bool{},
		hasTimeLimits: hasTimeLimits(fleet),
		ends:          btree.NewG(16, end.less),
	}
	if err := r.setUpFleet(); err != nil {
		return nil, err
	}
	if err := r.checkQueues(); err != nil {
		return nil, err
	}
	for {
		round, err := r.settle(ctx)
		if err != nil {
			return nil, err
		}
		progress(r.finished, len(trace.jobs))
		if r.finished == len(trace.jobs) {
			r.schedule.final = r.state.View()
			return r.schedule, nil
		}
		if err := r.advance(round); err != nil {
			return nil, err
		}
	}
}

// settle does all that happens at the present time. It returns the last round, or nil if no job waits.
func (r *replay) settle(ctx context.Context) (*federation.Round, error) {
	for ctx.Err() == nil {
		if err := r.finishDue(); err != nil {
			return nil, err
		}
		if err := r.submitDue(); err != nil {
			return nil, err
		}
		if waiting := r.submitted - r.finished - r.ends.Len(); waiting == 0 {
			return nil, nil
		}
		round := r.planner.Round(r.state.Peek(), epoch.Add(r.now))
		plan := round.Plan()
		if plan == nil {
			return round, nil
		}
		if err := r.carryOut(plan); err != nil {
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

func (r *replay) submit(owner string, docs ...*musterv1.Document) error {
	return r.admitAndApply(&logv1.Command{Owner: owner, Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: docs}}})
}

// setUpFleet applies its documents, and has an agent join for each cluster. Whatever backend a cluster names, nothing runs.
func (r *replay) setUpFleet() error {
	raise := &logv1.Raise{Level: federation.SupportedLevel}
	if err := r.apply(&logv1.Command{Op: &logv1.Command_Raise{Raise: raise}}); err != nil {
		return err
	}
	if err := r.submit("", r.fleet.Documents...); err != nil {
		return err
	}
	for _, doc := range r.fleet.Documents {
		r.queues[doc.GetQueue().GetName()] = true
	}
	for _, cluster := range r.fleet.Clusters {
		commands := protocol.Join(r.state.View(), cluster.GetName(), agent, protocol.Inventory(cluster))
		if err := r.admitAndApply(commands...); err != nil {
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
		other, seen := spellings[strings.ToLower(j.queue)]
		if r.queues[j.queue] || other == j.queue {
			continue
		}
		if seen {
			return r.trace.errorAt(j.line, fmt.Errorf(
				"queue %q differs from %q only in case; spell them alike, or put both in the fleet file", j.queue, other))
		}
		if refusal := musterv1.AsRefusal(federation.Check(bareQueue(j.queue))); refusal != nil {
			return r.trace.errorAt(j.line, fmt.Errorf("%s: %s", r.trace.queueColumn, refusal.GetMessage()))
		}
		spellings[strings.ToLower(j.queue)] = j.queue
	}
	return nil
}

func (r *replay) submitDue() error {
	for r.submitted < len(r.trace.jobs) && r.trace.jobs[r.submitted].submit <= r.now {
		j := r.trace.jobs[r.submitted]
		var docs []*musterv1.Document
		if !r.queues[j.queue] {
			r.queues[j.queue] = true
			docs = append(docs, bareQueue(j.queue))
		}
		docs = append(docs, r.document(r.submitted))
		if err := r.submit(j.owner, docs...); err != nil {
			return r.trace.errorAt(j.line, err)
		}
		if j.limit == 0 && r.hasTimeLimits {
			r.takeQueuesLimit(r.submitted)
		}
		r.submitted++
	}
	return nil
}

// hasTimeLimits reports whether some queue gives one to the jobs that have none.
func hasTimeLimits(fleet *document.Fleet) bool {
	return slices.ContainsFunc(fleet.Documents, func(doc *musterv1.Document) bool {
		return doc.GetQueue().GetDefaultTimeLimit() != "" || doc.GetQueue().GetMaxTimeLimit() != ""
	})
}

// takeQueuesLimit ends a job that has just been submitted at the time limit which its queue has given it, if any.
func (r *replay) takeQueuesLimit(index int) {
	j := &r.trace.jobs[index]
	limit := r.state.Peek().Job(federation.JobID(index + 1)).GetTimeLimit()
	j.limit, _ = time.ParseDuration(cmp.Or(limit, "0s")) // The state has written it.
	r.trace.mendLimit(j)
}

// document returns that of one of the trace's jobs, which is named for its index.
func (r *replay) document(index int) *musterv1.Document {
	j := r.trace.jobs[index]
	doc := &musterv1.Job{
		Name:        strconv.Itoa(index),
		Queue:       j.queue,
		MaxClusters: new(int32(len(r.fleet.Clusters))),
	}
	for i, set := range j.sets {
		doc.PodSets = append(doc.PodSets, &musterv1.PodSet{
			Name: "set" + strconv.Itoa(i), Count: &set.count, Command: []string{"true"},
			// Admission rewrites these.
			Resources: maps.Clone(set.resources), GpuModels: slices.Clone(set.models),
		})
	}
	if j.limit > 0 {
		doc.TimeLimit = j.limit.String()
	}
	return &musterv1.Document{Kind: &musterv1.Document_Job{Job: doc}}
}

// carryOut applies a plan, starts its placements and stops its victims.
func (r *replay) carryOut(plan *logv1.Plan) error {
	if err := r.apply(&logv1.Command{Op: &logv1.Command_Plan{Plan: plan}}); err != nil {
		return err
	}
	for _, placement := range plan.GetPlacements() {
		if err := r.start(placement); err != nil {
			return err
		}
	}
	for _, hold := range plan.GetHolds() {
		for _, victim := range hold.GetVictims() {
			if err := r.evict(int(victim.GetJob() - 1)); err != nil {
				return err
			}
		}
	}
	for _, expiry := range plan.GetExpiries() {
		if expiry.GetState() == musterv1.JobStatus_Running {
			r.schedule.last(int(expiry.GetJob() - 1)).isOverdue = true
		}
	}
	return nil
}

// start takes a placement through both phases, and notes when it will have done the job's remaining work.
func (r *replay) start(placement *logv1.Placement) error {
	job := int(placement.GetJob() - 1)
	left := r.trace.jobs[job].run
	for _, earlier := range r.schedule.attempts[job] {
		left += restartCost - (earlier.end - earlier.start)
	}
	if left > r.trace.jobs[job].run+mostLostRestarts*restartCost {
		return r.trace.errorAt(r.trace.jobs[job].line, errors.New(
			"the job would never finish, since each restart costs 60 s and it is stopped sooner than that; give its queue a longer timeSlice"))
	}
	started := attempt{start: r.now, end: r.now + left, placement: placement}
	r.schedule.attempts[job] = append(r.schedule.attempts[job], started)
	r.ends.ReplaceOrInsert(end{at: started.end, job: job})
	if err := r.report(placement, logv1.Progress_Prepared, nil); err != nil {
		return err
	}
	return r.report(placement, logv1.Progress_Running, nil)
}

// evict lets an overdue attempt run to its end, as if in a grace period. Its job would get no other in which to finish.
func (r *replay) evict(job int) error {
	running := r.schedule.last(job)
	if running.isOverdue {
		return nil
	}
	r.ends.Delete(end{at: running.end, job: job})
	running.end = r.now
	return r.report(running.placement, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped})
}

func (r *replay) finishDue() error {
	for {
		next, found := r.ends.Min()
		if !found || next.at > r.now {
			return nil
		}
		r.ends.DeleteMin()
		if err := r.finish(next.job); err != nil {
			return err
		}
	}
}

// finish also deletes the job, so that the state's size follows the backlog and not the trace.
func (r *replay) finish(job int) error {
	r.finished++
	completed := &logv1.Outcome{Reason: logv1.Outcome_Completed}
	if err := r.report(r.schedule.last(job).placement, logv1.Progress_Gone, completed); err != nil {
		return err
	}
	target := &logv1.Delete{Kind: &logv1.Delete_Job{Job: strconv.Itoa(job)}}
	return r.apply(&logv1.Command{Owner: r.trace.jobs[job].owner, Op: &logv1.Command_Delete{Delete: target}})
}

// report speaks for the agent of each of a placement's clusters.
func (r *replay) report(p *logv1.Placement, progress logv1.Progress, outcome *logv1.Outcome) error {
	report := []*logv1.Report{{Job: p.GetJob(), Attempt: p.GetAttempt(), Progress: progress, Outcome: outcome}}
	for _, cluster := range clustersOf(p) {
		reports := &logv1.Reports{Cluster: cluster, Agent: agent, Reports: report}
		if err := r.apply(&logv1.Command{Op: &logv1.Command_Reports{Reports: reports}}); err != nil {
			return err
		}
	}
	return nil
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
			return r.trace.errorAt(r.trace.jobs[first.job].line,
				errors.New("the job would end more than 100 years after the first began; use a shorter trace"))
		}
		next = min(next, first.at)
	}
	if round != nil && !round.Next().IsZero() {
		next = min(next, round.Next().Sub(epoch))
	}
	if next == never {
		return r.neverStarts(round)
	}
	r.now = next
	return nil
}

// neverStarts returns the error for the first job that has not started, with the reason that a round gives.
func (r *replay) neverStarts(round *federation.Round) error {
	i := slices.IndexFunc(r.schedule.attempts, func(attempts []attempt) bool { return attempts == nil })
	stuck := r.trace.jobs[i]
	return r.trace.errorAt(stuck.line, fmt.Errorf("job %s can never start, and %d in all cannot: %s",
		stuck.id, len(r.trace.jobs)-r.finished, round.Job(federation.JobID(i+1)).GetStatus().GetMessage()))
}
