package state

import (
	"cmp"
	"time"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// A workdir waits this long for a job.
	workdirPatience = Time(time.Hour)
	// A workdir counts as this many bytes more than its archive, so that an owner's limit bounds their number too.
	workdirOverhead = 64 << 10
)

// Workdir is one owner's right to an archive that the brokers keep outside the state.
type Workdir struct {
	Size int64
	// Stored is when its owner last asked for it to be kept.
	Stored Time
	// KeptUntil is when it goes if no job has it by then. It is 0 once a job has had it.
	KeptUntil Time
	jobs      int
}

// An unusedWorkdir is one that no job has.
type unusedWorkdir struct {
	keptUntil Time
	key       Pair
}

func (a unusedWorkdir) compare(b unusedWorkdir) int {
	return cmp.Or(cmp.Compare(a.keptUntil, b.keptUntil), a.key.Compare(b.key))
}

// putWorkdir writes one, and keeps the index and its owner's total in step. One without a size is removed.
func (s *State) putWorkdir(key Pair, next Workdir) {
	if old := s.Workdirs.Get(key); old.Size > 0 {
		s.unusedWorkdirs.remove(unusedWorkdir{old.KeptUntil, key})
		s.owned.at(key.Name).workdirBytes -= old.Size + workdirOverhead
	}
	if next.Size == 0 {
		s.Workdirs.remove(key)
		return
	}
	s.Workdirs.put(key, next)
	s.owned.at(key.Name).workdirBytes += next.Size + workdirOverhead
	if next.jobs == 0 {
		s.unusedWorkdirs.put(unusedWorkdir{next.KeptUntil, key}, struct{}{})
	}
}

// RoomForWorkdir returns the workdirs that must go for a new one to stay within its owner's limit: the oldest of those that no job has.
// It refuses the new one if all of those would not be enough.
func (v *View) RoomForWorkdir(owner string, cmd *logv1.PutWorkdir) (dropped []Pair, _ *musterv1.Refusal) {
	most := cmd.GetMaxOwnerMib()
	excess := v.owned.Get(owner).workdirBytes + cmd.GetSize() + workdirOverhead - most<<20
	if most == 0 || excess <= 0 || v.Workdirs.Get(Pair{cmd.GetId(), owner}).Size > 0 {
		return nil, nil
	}
	for unused := range v.unusedWorkdirs.All() {
		if unused.key.Name != owner {
			continue
		}
		dropped = append(dropped, unused.key)
		excess -= v.Workdirs.Get(unused.key).Size + workdirOverhead
		if excess <= 0 {
			return dropped, nil
		}
	}
	return nil, cause.WorkdirsOfOwnerTooLarge.Exhausted(cause.Args{"owner": owner, "limitMiB": most})
}

func (s *State) recordWorkdir(owner string, cmd *logv1.PutWorkdir) *musterv1.Refusal {
	dropped, refusal := s.RoomForWorkdir(owner, cmd)
	if refusal != nil {
		return refusal
	}
	key := Pair{cmd.GetId(), owner}
	if cmd.GetRenews() && s.Workdirs.Get(key).Size == 0 {
		return cause.NoSuchWorkdir.Invalid("workdir", cause.Args{"workdir": cmd.GetId()})
	}
	for _, unused := range dropped {
		s.putWorkdir(unused, Workdir{})
	}
	s.putWorkdir(key, Workdir{Size: cmd.GetSize(), Stored: s.Now, KeptUntil: s.Now + workdirPatience, jobs: s.Workdirs.Get(key).jobs})
	return nil
}

// takeWorkdir is for a job that is submitted. Its workdir must be the caller's own, or for an admin anybody's.
func (s *State) takeWorkdir(by caller, id string) *musterv1.Refusal {
	if id == "" {
		return nil
	}
	key := Pair{id, by.owner}
	workdir := s.Workdirs.Get(key)
	if found, another := s.Workdirs.Ceiling(Pair{Group: id}); workdir.Size == 0 && !by.confined && found.Group == id {
		workdir = Workdir{Size: another.Size, Stored: another.Stored}
	}
	if workdir.Size == 0 {
		return cause.NoSuchWorkdir.Invalid("workdir", cause.Args{"workdir": id})
	}
	workdir.KeptUntil = 0
	s.putWorkdir(key, workdir)
	return nil
}

// countUse follows a job or an array that has come or gone.
func (s *State) countUse(job *Job, change int) {
	if job.Workdir == "" {
		return
	}
	key := Pair{job.Workdir, job.Owner}
	workdir := s.Workdirs.Get(key)
	workdir.jobs += change
	s.putWorkdir(key, workdir)
}

// forgetWorkdirs removes those that no job has, and none is expected to.
func (s *State) forgetWorkdirs() {
	for s.unusedWorkdirs.Len() > 0 && s.unusedWorkdirs.first().keptUntil <= s.Now {
		s.putWorkdir(s.unusedWorkdirs.first().key, Workdir{})
	}
}
