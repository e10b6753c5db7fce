package federation

import (
	"iter"
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Workdirs yields the id of each archive that the brokers must keep, with the latest time at which it was stored.
func (v *View) Workdirs() iter.Seq2[string, time.Time] {
	return func(yield func(string, time.Time) bool) {
		var (
			id     string
			stored state.Time
		)
		for key, workdir := range v.v.Workdirs.All() {
			if key.Group != id && id != "" {
				if !yield(id, stored.Wall()) {
					return
				}
				stored = 0
			}
			id, stored = key.Group, max(stored, workdir.Stored)
		}
		if id != "" {
			yield(id, stored.Wall())
		}
	}
}

// WorkdirSize returns that of an owner's workdir, or 0 if it has none with the id.
func (v *View) WorkdirSize(owner, id string) int64 {
	return v.v.Workdirs.Get(state.Pair{Group: id, Name: owner}).Size
}

// CheckRoomForWorkdir returns the refusal that an owner's command would get now, so that nothing is sent in vain.
func (v *View) CheckRoomForWorkdir(owner string, cmd *logv1.PutWorkdir) error {
	_, refusal := v.v.RoomForWorkdir(owner, cmd)
	return asError(refusal)
}

// WorkdirIn returns the workdir of a job that has pods in a cluster, and otherwise nothing.
func (v *View) WorkdirIn(cluster string, id JobID) string {
	if job := v.v.Job(id); job.LivePiece(cluster) != nil {
		return job.Workdir
	}
	return ""
}
