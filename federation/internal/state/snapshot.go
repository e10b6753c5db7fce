package state

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Records yields all that Restore needs to make v again.
func (v *View) Records() iter.Seq[*logv1.Record] {
	return func(yield func(*logv1.Record) bool) {
		header := &logv1.HeaderRecord{
			Index: v.Index, Time: int64(v.Now), Federation: v.Federation,
			LeaderSince: int64(v.LeaderSince), LastJob: uint64(v.LastJob), Resources: v.Resources,
			Level: v.Level, Epoch: int64(v.Epoch), Paused: v.Paused, Balanced: int64(v.Balanced),
			LastReservation: uint64(v.lastReservation), AdminRevoked: v.AdminRevoked,
		}
		if !yield(&logv1.Record{Kind: &logv1.Record_Header{Header: header}}) {
			return
		}
		for _, token := range v.Tokens.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_Token{Token: token}}) {
				return
			}
		}
		for hash := range v.retired.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_RetiredToken{RetiredToken: []byte(hash)}}) {
				return
			}
		}
		for cluster, key := range v.Keys.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_Key{Key: &logv1.Enrol{Cluster: cluster, Key: key}}}) {
				return
			}
		}
		for _, queue := range v.Queues.All() {
			if queue.Spec != nil && !yield(&logv1.Record{Kind: &logv1.Record_Queue{Queue: queue.Spec}}) {
				return
			}
		}
		for _, cluster := range v.Clusters.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_Cluster{Cluster: cluster.record()}}) {
				return
			}
		}
		for key, node := range v.Nodes.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_Node{Node: v.NodeDocument(key, node)}}) {
				return
			}
		}
		for _, r := range v.Reservations.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_Reservation{Reservation: r.record()}}) {
				return
			}
		}
		for _, job := range v.Jobs.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_Job{Job: job.record()}}) {
				return
			}
		}
		for key, receipt := range v.receipts.All() {
			record := &logv1.ReceiptRecord{Period: int64(key.period), Request: []byte(key.request), Receipt: *receipt}
			if !yield(&logv1.Record{Kind: &logv1.Record_Receipt{Receipt: record}}) {
				return
			}
		}
	}
}

// Restore makes a State from what Records yielded, and keeps the records.
func Restore(records iter.Seq2[*logv1.Record, error]) (*State, error) {
	s := New()
	var clusters []*logv1.ClusterRecord
	headed := false
	for record, err := range records {
		if err != nil {
			return nil, err
		}
		if refusal := s.restore(record); refusal != nil {
			return nil, fmt.Errorf("a record of the snapshot is damaged: %w", refusal)
		}
		if c := record.GetCluster(); c != nil {
			clusters = append(clusters, c)
		}
		if err := s.Supported(); err != nil {
			return nil, err
		}
		s.changes, headed = s.changes[:0], headed || record.GetHeader() != nil
	}
	if !headed {
		return nil, errors.New("the snapshot has no header")
	}
	s.sumGuarantees()
	for _, record := range clusters { // putJob has revised them
		s.Clusters.Get(record.GetSpec().GetName()).Revision = record.GetRevision()
	}
	return s, nil
}

// restore edits records in place where Apply would copy them, since no View is out yet.
func (s *State) restore(record *logv1.Record) *musterv1.Refusal {
	switch kind := record.GetKind().(type) {
	case *logv1.Record_Header:
		h := kind.Header
		s.Index, s.Now, s.Federation = h.GetIndex(), Time(h.GetTime()), h.GetFederation()
		s.LeaderSince, s.LastJob, s.Resources = Time(h.GetLeaderSince()), JobID(h.GetLastJob()), h.GetResources()
		s.Level, s.Epoch, s.Paused, s.Balanced = h.GetLevel(), Time(h.GetEpoch()), h.GetPaused(), Time(h.GetBalanced())
		s.lastReservation, s.AdminRevoked = calendar.ID(h.GetLastReservation()), h.GetAdminRevoked()
		return nil
	case *logv1.Record_Token:
		s.putToken(kind.Token)
		return nil
	case *logv1.Record_RetiredToken:
		s.retired.put(string(kind.RetiredToken), true)
		return nil
	case *logv1.Record_Key:
		s.Keys.put(kind.Key.GetCluster(), kind.Key.GetKey())
		return nil
	case *logv1.Record_Receipt:
		s.receipts.put(receiptKey{Time(kind.Receipt.GetPeriod()), string(kind.Receipt.GetRequest())}, new(kind.Receipt.GetReceipt()))
		return nil
	case *logv1.Record_Queue:
		_, refusal := s.applyQueue(kind.Queue)
		return refusal
	case *logv1.Record_Cluster:
		c := clusterOf(kind.Cluster)
		s.Clusters.put(c.Name, c)
		return nil
	case *logv1.Record_Node:
		if c := s.Clusters.Get(kind.Node.GetCluster()); c != nil {
			return s.putNode(c, kind.Node)
		}
		return NotFound("cluster", kind.Node.GetCluster())
	case *logv1.Record_Reservation:
		return s.restoreReservation(kind.Reservation)
	case *logv1.Record_Job:
		return s.restoreJob(kind.Job)
	}
	return invalid("", "it is of no known kind")
}

func (c *Cluster) record() *logv1.ClusterRecord {
	record := &logv1.ClusterRecord{
		Spec: c.Spec, Backend: c.Backend, Agent: c.Agent, Inventory: c.Inventory, Problem: c.Problem,
		Revision: c.Revision, Version: c.Version, Silent: c.Silent, Deleted: c.Deleted, Takeovers: c.Takeovers, Cordons: c.Cordons,
	}
	if c.Abilities != ability.Assumed(c.Backend) {
		record.Abilities = c.Abilities.Message()
	}
	return record
}

func clusterOf(r *logv1.ClusterRecord) *Cluster {
	return &Cluster{
		Name: r.GetSpec().GetName(), Spec: r.Spec, Backend: r.Backend, Agent: r.Agent, Inventory: r.Inventory, Problem: r.Problem,
		Revision: r.Revision, Version: r.Version, Silent: r.Silent, Deleted: r.Deleted, Takeovers: r.Takeovers, Cordons: r.Cordons,
		Abilities: ability.Of(r.Backend, r.Abilities),
	}
}

func (j *Job) record() *logv1.JobRecord {
	r := &logv1.JobRecord{
		Id: uint64(j.ID), Owner: j.Owner, Spec: []byte(j.spec), State: j.State,
		Submitted: int64(j.Submitted), Finished: int64(j.Finished), Failures: int32(j.Failures), Refusals: int32(j.Refusals),
		Cancelled: j.Cancelled, Avoid: j.Shape.Avoid, AvoidUntil: int64(j.AvoidUntil), Booked: j.Reservation != "",
	}
	if h := j.Hold; h != nil {
		r.Hold = &logv1.HoldRecord{Slots: h.Assignments, Since: int64(h.Since), Deadline: int64(h.Deadline)}
	}
	if j.BookedPlace != nil {
		r.BookedPlace = j.BookedPlace.Assignments
	}
	for _, a := range j.Attempts {
		attempt := &logv1.AttemptRecord{
			Number: a.Number, Slots: a.Assignments, Launched: a.Launched, Held: a.Held, Outcome: a.Outcome,
			Placed: int64(a.Placed), Started: int64(a.Started), Stopped: int64(a.Stopped), Ended: int64(a.Ended),
			BookedUntil: int64(a.BookedUntil), GraceCut: int64(a.GraceCut), Why: a.Why,
		}
		for _, p := range a.Pieces {
			attempt.Pieces = append(attempt.Pieces, &logv1.PieceRecord{Cluster: p.Cluster, Progress: p.Progress, Completed: p.Completed, PreparedBy: p.PreparedBy, Endpoints: p.Endpoints})
		}
		r.Attempts = append(r.Attempts, attempt)
	}
	return r
}

func (s *State) restoreJob(r *logv1.JobRecord) *musterv1.Refusal {
	doc := new(musterv1.Job)
	if err := proto.Unmarshal(r.GetSpec(), doc); err != nil {
		return invalid("", "job %d: %v", r.GetId(), err)
	}
	job := &Job{
		ID: JobID(r.Id), State: r.State,
		Submitted: Time(r.Submitted), Finished: Time(r.Finished), Failures: int16(r.Failures), Refusals: int16(r.Refusals),
		Cancelled: r.Cancelled, AvoidUntil: Time(r.AvoidUntil),
	}
	job.setSpec(doc, r.GetSpec())
	if refusal := s.setTerms(job, r.Owner, doc, r.Booked); refusal != nil {
		return refusal
	}
	if len(r.Avoid) > 0 {
		job.avoid(r.Avoid...)
	}
	if h := r.Hold; h != nil {
		job.Hold = &Hold{h.Slots, Time(h.Since), Time(h.Deadline)}
	}
	if len(r.BookedPlace) > 0 {
		job.BookedPlace = &BookedPlace{r.BookedPlace}
	}
	for _, a := range r.Attempts {
		attempt := Attempt{
			Number: a.Number, Assignments: a.Slots, Launched: a.Launched, Held: a.Held, Outcome: a.Outcome,
			Placed: Time(a.Placed), Started: Time(a.Started), Stopped: Time(a.Stopped), Ended: Time(a.Ended),
			BookedUntil: Time(a.BookedUntil), GraceCut: time.Duration(a.GraceCut), Why: a.Why,
		}
		for _, p := range a.Pieces {
			attempt.Pieces = append(attempt.Pieces, s.restorePiece(p))
		}
		if attempt.Assignments = s.shared(a.Slots); proto.Equal(a.Outcome, completed) {
			attempt.Outcome = completed
		}
		job.Attempts = append(job.Attempts, attempt)
	}
	s.putJob(nil, job)
	return nil
}

// restorePiece shares what it can with the cluster's record, as a piece does that commands have made.
func (s *State) restorePiece(r *logv1.PieceRecord) Piece {
	piece := Piece{r.Cluster, r.Progress, r.Completed, r.PreparedBy, r.Endpoints}
	if c := s.Clusters.Get(r.Cluster); r.PreparedBy != nil && c.ServedBy(r.PreparedBy) {
		piece.Cluster, piece.PreparedBy = c.Name, c.Agent
	}
	return piece
}

func (r *Reservation) record() *logv1.ReservationRecord {
	record := &logv1.ReservationRecord{Id: uint64(r.ID), Owner: r.Owner, Spec: r.Spec, Anchor: int64(r.Anchor), Due: int64(r.Due)}
	for _, series := range r.Series {
		record.Series = append(record.Series, series.record())
	}
	return record
}

func (s Series) record() *logv1.SeriesRecord {
	record := &logv1.SeriesRecord{First: int32(s.First), Count: int32(s.Count), Standing: s.Standing, Cause: s.Cause}
	for _, a := range s.Booking {
		record.Allocations = append(record.Allocations, &logv1.AllocationRecord{Stage: int32(a.Stage), Start: int64(a.Start), End: int64(a.End), Slots: a.Assignments})
	}
	return record
}

func (s *State) restoreReservation(record *logv1.ReservationRecord) *musterv1.Refusal {
	r := &Reservation{ID: calendar.ID(record.Id), Owner: record.Owner, Anchor: Time(record.Anchor), Due: Time(record.Due)}
	if refusal := r.read(record.Spec, &s.Resources); refusal != nil {
		return refusal
	}
	for _, stored := range record.Series {
		series := Series{First: int(stored.First), Count: int(stored.Count), Standing: stored.Standing, Cause: stored.Cause}
		for _, a := range stored.Allocations {
			series.Booking = append(series.Booking, calendar.Allocation{Stage: int(a.Stage), Span: timeline.Span{Start: Time(a.Start), End: Time(a.End)}, Assignments: a.Slots})
		}
		r.Series = append(r.Series, series)
	}
	s.putReservation(nil, r)
	return nil
}
