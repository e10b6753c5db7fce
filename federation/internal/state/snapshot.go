package state

import (
	"iter"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// Records yields all that Restore needs to make v again.
func (v *View) Records() iter.Seq[*logv1.Record] {
	return func(yield func(*logv1.Record) bool) {
		if !yield(&logv1.Record{Kind: &logv1.Record_Header{Header: v.header()}}) {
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
		for key, w := range v.Workdirs.All() {
			record := &logv1.WorkdirRecord{Id: key.Group, Owner: key.Name, Size: w.Size, Stored: int64(w.Stored), KeptUntil: int64(w.KeptUntil)}
			if !yield(&logv1.Record{Kind: &logv1.Record_Workdir{Workdir: record}}) {
				return
			}
		}
		for _, job := range v.Jobs.All() {
			if !yield(&logv1.Record{Kind: &logv1.Record_Job{Job: v.jobRecord(job)}}) {
				return
			}
		}
		if !v.yieldDependencies(yield) || !v.yieldBadNodes(yield) || !v.yieldHours(yield) || !v.yieldPastUse(yield) {
			return
		}
		for key, receipt := range v.receipts.All() {
			record := &logv1.ReceiptRecord{Period: int64(key.period), Request: []byte(key.request), Receipt: *receipt}
			if !yield(&logv1.Record{Kind: &logv1.Record_Receipt{Receipt: record}}) {
				return
			}
		}
	}
}

func (v *View) yieldDependencies(yield func(*logv1.Record) bool) bool {
	for d, status := range v.dependencies.All() {
		record := &logv1.DependencyRecord{Job: uint64(d.Job), On: uint64(d.On), Kind: d.Kind, Ended: status.Ended, Met: status.Met}
		if !yield(&logv1.Record{Kind: &logv1.Record_Dependency{Dependency: record}}) {
			return false
		}
	}
	return true
}

// yieldBadNodes has the strikes come last, since to set a node aside uses up those before.
func (v *View) yieldBadNodes(yield func(*logv1.Record) bool) bool {
	for key, aside := range v.SetAsides.All() {
		record := &logv1.SetAside{Cluster: key.Node.Group, Node: key.Node.Name, Owner: key.Owner, Until: int64(aside.Until), Jobs: aside.Jobs}
		if !yield(&logv1.Record{Kind: &logv1.Record_SetAside{SetAside: record}}) {
			return false
		}
	}
	for node, strikes := range v.Strikes.All() {
		for _, s := range strikes {
			record := &logv1.StrikeRecord{Cluster: node.Group, Node: node.Name, Job: uint64(s.Job), Owner: s.Owner, Time: int64(s.At), Ran: int64(s.Ran)}
			if !yield(&logv1.Record{Kind: &logv1.Record_Strike{Strike: record}}) {
				return false
			}
		}
	}
	return true
}

func (v *View) header() *logv1.HeaderRecord {
	return &logv1.HeaderRecord{
		Index:           v.Index,
		Time:            int64(v.Now),
		Federation:      v.Federation,
		LeaderSince:     int64(v.LeaderSince),
		LastJob:         uint64(v.LastJob),
		Resources:       v.Resources,
		Level:           v.Level,
		Epoch:           int64(v.Epoch),
		Paused:          v.Paused,
		Balanced:        int64(v.Balanced),
		LastReservation: uint64(v.LastReservation),
		AdminRevoked:    v.AdminRevoked,
		RoomFreed:       v.roomFreed,
		DemandChanged:   int64(v.DemandChanged),
		CountedFrom:     int64(v.CountedFrom),
		HalfLife:        int64(v.HalfLife),
	}
}

func (c *Cluster) record() *logv1.ClusterRecord {
	record := &logv1.ClusterRecord{
		Spec:      c.Spec,
		Backend:   c.Backend,
		Agent:     c.Agent,
		Inventory: c.Inventory,
		Problem:   c.Problem,
		Revision:  c.Revision,
		Version:   c.Version,
		Silent:    c.Silent,
		Deleted:   c.Deleted,
		Takeovers: c.Takeovers,
		Cordons:   c.Cordons,
	}
	if c.Abilities != ability.Assumed(c.Backend) {
		record.Abilities = c.Abilities.Message()
	}
	return record
}

func (r *Reservation) record() *logv1.ReservationRecord {
	record := &logv1.ReservationRecord{Id: uint64(r.ID), Owner: r.Owner, Spec: r.Spec, Anchor: int64(r.Anchor), Due: int64(r.Due)}
	for _, series := range r.Series {
		record.Series = append(record.Series, series.Record())
	}
	return record
}

func (v *View) jobRecord(j *Job) *logv1.JobRecord {
	record := &logv1.JobRecord{
		Id:         uint64(j.ID),
		Owner:      j.Owner,
		State:      j.State,
		Submitted:  int64(j.Submitted),
		Finished:   int64(j.Finished),
		Failures:   int32(j.Failures),
		Refusals:   int32(j.Refusals),
		Cancelled:  j.Cancelled,
		Avoid:      j.Shape.Avoid,
		AvoidUntil: int64(j.AvoidUntil),
		Booked:     j.Reservation != "",

		Awaits:        int32(j.Awaits),
		Suspended:     j.Suspended,
		BackingOff:    j.BackingOff,
		Eligible:      int64(j.Eligible),
		CancelledFor:  j.CancelledFor,
		FailedOn:      j.FailedOn,
		Served:        int64(j.Served),
		ForgivenAfter: int64(j.ForgivenAfter),
	}
	if j.IsTask() {
		record.Tasks = &logv1.TasksRecord{
			Array: uint64(j.Array.ID), More: j.more, Priority: j.Priority, TimeLimit: int64(j.TimeLimit),
			Throttled: j.Throttled, FoldedAttempts: j.foldedAttempts,
		}
	} else {
		record.Spec, record.GotDefaultLimit = []byte(j.spec), j.gotDefaultLimit
	}
	if v.Level >= level.Admission && !j.IsTask() {
		record.Overlays = j.Shape.overlays
	}
	if h := j.Hold; h != nil {
		record.Hold = &logv1.HoldRecord{Slots: h.Assignments, Since: int64(h.Since), Deadline: int64(h.Deadline), Resize: h.Resize}
	}
	if j.BookedPlace != nil {
		record.BookedPlace = j.BookedPlace.Assignments
	}
	for i := range j.Attempts {
		record.Attempts = append(record.Attempts, j.Attempts[i].record())
	}
	return record
}

func (a *Attempt) record() *logv1.AttemptRecord {
	record := &logv1.AttemptRecord{
		Number:      a.Number,
		Slots:       a.Assignments,
		Launched:    a.Launched,
		Held:        a.Held,
		Lent:        a.Lent,
		Outcome:     a.Outcome,
		Placed:      int64(a.Placed),
		Started:     int64(a.Started),
		Stopped:     int64(a.Stopped),
		Ended:       int64(a.Ended),
		BookedUntil: int64(a.BookedUntil),
		GraceCut:    int64(a.GraceCut),
		Why:         a.Why,
	}
	for _, p := range a.Pieces {
		record.Pieces = append(record.Pieces, &logv1.PieceRecord{
			Cluster:       p.Cluster,
			Progress:      p.Progress,
			Completed:     p.Completed,
			Abandoned:     p.Abandoned,
			PreparedBy:    p.PreparedBy,
			Endpoints:     p.Endpoints,
			Hosts:         p.Hosts,
			CompletedSets: p.CompletedSets,
		})
	}
	return record
}
