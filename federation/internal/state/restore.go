package state

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// OverlayResolver works out the overlays of a job in a snapshot of level 1, which does not store them.
type OverlayResolver func(*musterv1.Job) []*logv1.Overlay

// Restore makes a State from what Records yielded, and keeps the records.
func Restore(records iter.Seq2[*logv1.Record, error], resolve OverlayResolver) (*State, error) {
	s := New()
	hasHeader := false
	revisions := map[string]uint64{}
	for record, err := range records {
		if err != nil {
			return nil, err
		}
		if err := s.restore(record, resolve); err != nil {
			return nil, fmt.Errorf("a record of the snapshot is damaged: %w", err)
		}
		if err := s.Supported(); err != nil {
			return nil, err
		}
		if c := record.GetCluster(); c != nil {
			revisions[c.GetSpec().GetName()] = c.GetRevision()
		}
		hasHeader = hasHeader || record.GetHeader() != nil
		s.changes = s.changes[:0]
	}
	if !hasHeader {
		return nil, errors.New("the snapshot has no header")
	}
	s.sumGuarantees()
	for name, revision := range revisions { // putJob has changed them.
		s.Clusters.Get(name).Revision = revision
	}
	return s, nil
}

// restore edits records in place where Apply would copy them, since no View is out yet.
func (s *State) restore(record *logv1.Record, resolve OverlayResolver) error {
	switch kind := record.GetKind().(type) {
	case *logv1.Record_Header:
		s.restoreHeader(kind.Header)
	case *logv1.Record_Token:
		s.putToken(kind.Token)
	case *logv1.Record_RetiredToken:
		s.retired.put(string(kind.RetiredToken), true)
	case *logv1.Record_Key:
		s.Keys.put(kind.Key.GetCluster(), kind.Key.GetKey())
	case *logv1.Record_Queue:
		if _, refusal := s.RecordQueue(kind.Queue); refusal != nil {
			return fmt.Errorf("queue %s: %s", kind.Queue.GetName(), refusal.GetCause().GetCode())
		}
	case *logv1.Record_Cluster:
		s.restoreCluster(kind.Cluster)
	case *logv1.Record_Node:
		c := s.Clusters.Get(kind.Node.GetCluster())
		if c == nil {
			return fmt.Errorf("node %s is of no cluster", kind.Node.GetName())
		}
		s.putNode(c, kind.Node)
	case *logv1.Record_Reservation:
		s.restoreReservation(kind.Reservation)
	case *logv1.Record_Workdir:
		r := kind.Workdir
		s.putWorkdir(Pair{r.Id, r.Owner}, Workdir{Size: r.Size, Stored: Time(r.Stored), KeptUntil: Time(r.KeptUntil)})
	case *logv1.Record_Job:
		return s.restoreJob(kind.Job, resolve)
	case *logv1.Record_Dependency:
		return s.restoreDependency(kind.Dependency)
	case *logv1.Record_SetAside:
		s.setAside(kind.SetAside)
	case *logv1.Record_Strike:
		r, strikes := kind.Strike, s.Strikes.at(Pair{kind.Strike.GetCluster(), kind.Strike.GetNode()})
		*strikes = append(*strikes, Strike{Job: JobID(r.Job), Owner: r.Owner, At: Time(r.Time), Ran: time.Duration(r.Ran)})
	case *logv1.Record_Hours:
		s.restoreHours(kind.Hours)
	case *logv1.Record_PastUse:
		s.restorePastUse(kind.PastUse)
	case *logv1.Record_Receipt:
		key := receiptKey{Time(kind.Receipt.GetPeriod()), string(kind.Receipt.GetRequest())}
		s.receipts.put(key, new(kind.Receipt.GetReceipt()))
	default:
		return errors.New("it is of no known kind")
	}
	return nil
}

func (s *State) restoreHeader(h *logv1.HeaderRecord) {
	s.Index = h.GetIndex()
	s.Now = Time(h.GetTime())
	s.Federation = h.GetFederation()
	s.LeaderSince = Time(h.GetLeaderSince())
	s.LastJob = JobID(h.GetLastJob())
	s.Resources = h.GetResources()
	s.Level = h.GetLevel()
	s.Epoch = Time(h.GetEpoch())
	s.Paused = h.GetPaused()
	s.Balanced = Time(h.GetBalanced())
	s.LastReservation = calendar.ID(h.GetLastReservation())
	s.AdminRevoked = h.GetAdminRevoked()
	s.roomFreed = h.GetRoomFreed()
	s.DemandChanged = Time(h.GetDemandChanged())
	s.CountedFrom = Time(h.GetCountedFrom())
	s.HalfLife = time.Duration(h.GetHalfLife())
}

func (s *State) restoreCluster(r *logv1.ClusterRecord) {
	s.Clusters.put(r.GetSpec().GetName(), &Cluster{
		Name:      r.GetSpec().GetName(),
		Spec:      r.Spec,
		Backend:   r.Backend,
		Abilities: ability.Of(r.Backend, r.Abilities),
		Agent:     r.Agent,
		Inventory: r.Inventory,
		Problem:   r.Problem,
		Revision:  r.Revision,
		Version:   r.Version,
		Silent:    r.Silent,
		Deleted:   r.Deleted,
		Takeovers: r.Takeovers,
		Cordons:   r.Cordons,
	})
}

func (s *State) restoreReservation(record *logv1.ReservationRecord) {
	r := &Reservation{ID: calendar.ID(record.Id), Owner: record.Owner, Anchor: Time(record.Anchor), Due: Time(record.Due)}
	r.setSpec(record.Spec, s.Resources)
	for _, series := range record.Series {
		r.Series = append(r.Series, seriesOf(series))
	}
	s.putReservation(nil, r)
}

func (s *State) restoreDependency(r *logv1.DependencyRecord) error {
	job := s.Jobs.Get(JobID(r.Job))
	if job == nil {
		return fmt.Errorf("job %d has a dependency, and is not there", r.Job)
	}
	s.addDependency(job.Owner, Dependency{Job: job.ID, On: JobID(r.On), Kind: r.Kind}, DependencyStatus{Ended: r.Ended, Met: r.Met})
	return nil
}

// newJob returns a job or an array as it was submitted.
func (s *State) newJob(r *logv1.JobRecord, resolve OverlayResolver) (*Job, error) {
	doc := new(musterv1.Job)
	if err := proto.Unmarshal(r.GetSpec(), doc); err != nil {
		return nil, err
	}
	overlays := r.GetOverlays()
	if s.Level < level.Admission {
		overlays = resolve(doc)
	}
	shape, refusal := s.shapeOf(doc, overlays)
	if refusal != nil {
		return nil, errors.New(refusal.GetCause().GetCode())
	}
	job := &Job{ID: JobID(r.Id), Terms: s.termsOf(r.Owner, doc, shape, r.Booked), gotDefaultLimit: r.GotDefaultLimit}
	job.setSpec(doc, r.GetSpec())
	job.setArray(doc)
	return job, nil
}

// restoreTasks is newJob for a record of tasks.
func (s *State) restoreTasks(r *logv1.JobRecord) (*Job, error) {
	array := s.Jobs.Get(JobID(r.Tasks.Array))
	if !array.IsArray() {
		return nil, errors.New("it is a task of no array")
	}
	tasks := array.newTasks(JobID(r.Id)-JobID(r.Tasks.More), JobID(r.Id))
	tasks.Priority, tasks.foldedAttempts = r.Tasks.Priority, r.Tasks.FoldedAttempts
	terms := *tasks.Terms
	terms.TimeLimit = time.Duration(r.Tasks.TimeLimit)
	if !r.Booked {
		terms.Reservation, terms.Stage = "", ""
	}
	tasks.Terms = s.share(terms)
	return tasks, nil
}

func (s *State) restoreJob(r *logv1.JobRecord, resolve OverlayResolver) (err error) {
	var job *Job
	if r.Tasks == nil {
		job, err = s.newJob(r, resolve)
	} else {
		job, err = s.restoreTasks(r)
	}
	if err != nil {
		return fmt.Errorf("job %d: %w", r.GetId(), err)
	}
	job.State = r.State
	job.Submitted, job.Finished, job.Eligible, job.AvoidUntil = Time(r.Submitted), Time(r.Finished), Time(r.Eligible), Time(r.AvoidUntil)
	job.Failures, job.Refusals = int16(r.Failures), int16(r.Refusals)
	job.Cancelled, job.CancelledFor = r.Cancelled, r.CancelledFor
	job.Gates = Gates{Awaits: int16(r.Awaits), Suspended: r.Suspended, Throttled: r.Tasks.GetThrottled(), BackingOff: r.BackingOff}
	if r.FailedOn != "" {
		terms := *job.Terms
		terms.FailedOn = r.FailedOn
		job.Terms = s.share(terms)
	}
	s.setServed(job, time.Duration(r.Served), time.Duration(r.ForgivenAfter))
	if len(r.Avoid) > 0 {
		job.avoid(r.Avoid...)
	}
	if h := r.Hold; h != nil {
		job.Hold = &Hold{Assignments: h.Slots, Since: Time(h.Since), Deadline: Time(h.Deadline), Resize: h.Resize}
	}
	if len(r.BookedPlace) > 0 {
		job.BookedPlace = &BookedPlace{r.BookedPlace}
	}
	for _, attempt := range r.Attempts {
		job.Attempts = append(job.Attempts, s.attemptOf(attempt))
	}
	s.putJob(nil, job)
	return nil
}

// attemptOf shares what it can with other records, as an attempt does that commands have made.
func (v *View) attemptOf(r *logv1.AttemptRecord) Attempt {
	attempt := Attempt{
		Number:      r.Number,
		Assignments: v.compact(r.Slots),
		Launched:    r.Launched,
		Held:        r.Held,
		Lent:        r.Lent,
		Outcome:     r.Outcome,
		Placed:      Time(r.Placed),
		Started:     Time(r.Started),
		Stopped:     Time(r.Stopped),
		Ended:       Time(r.Ended),
		BookedUntil: Time(r.BookedUntil),
		GraceCut:    time.Duration(r.GraceCut),
		Why:         r.Why,
	}
	if proto.Equal(r.Outcome, completed) {
		attempt.Outcome = completed
	}
	for _, p := range r.Pieces {
		piece := Piece{p.Cluster, p.Progress, p.Completed, p.Abandoned, p.CompletedSets, p.PreparedBy, p.Endpoints, p.Hosts}
		if c := v.Clusters.Get(p.Cluster); p.PreparedBy != nil && c.ServedBy(p.PreparedBy) {
			piece.Cluster, piece.PreparedBy = c.Name, c.Agent
		}
		attempt.Pieces = append(attempt.Pieces, piece)
	}
	return attempt
}
