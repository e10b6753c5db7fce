package protocol

import "slices"

// Each heartbeat asks about this many of the jobs whose output is kept, and about two more for each job that has
// started since the last heartbeat. Otherwise a busy cluster would keep jobs faster than it prunes them.
const askedPerHeartbeat = 256

// outputs is the jobs whose output an agent keeps. Heartbeats ask, of each in turn, whether the log still has it.
type outputs struct {
	// jobs is a ring, with the job that has gone longest unasked in front.
	jobs []uint64
	// added counts the jobs that have come since the last heartbeat.
	added int
}

func (o *outputs) add(job uint64) {
	o.jobs = append(o.jobs, job)
	o.added++
}

// nextToAskAbout returns the jobs for one heartbeat, and moves them to the back.
func (o *outputs) nextToAskAbout() []uint64 {
	n := min(len(o.jobs), askedPerHeartbeat+2*o.added)
	asked := slices.Clone(o.jobs[:n])
	o.jobs = append(o.jobs[n:], asked...)
	o.added = 0
	return asked
}

// remove takes jobs in ascending order, and returns those of them that were kept.
func (o *outputs) remove(jobs []uint64) (removed []uint64) {
	if len(jobs) == 0 {
		return nil
	}
	remaining := o.jobs[:0]
	for _, job := range o.jobs {
		if _, found := slices.BinarySearch(jobs, job); found {
			removed = append(removed, job)
		} else {
			remaining = append(remaining, job)
		}
	}
	o.jobs = remaining
	return removed
}
