package check

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// This file keeps two records of each pod's time: for how long the API showed that it held room, and for how long it says that it
// ran. Both outlive its job. report.go compares the brokers' reports with them.

// A Group is all that a report tells pods apart by, but for the day.
type Group struct{ Queue, Owner, Cluster, Model string }

// Use is what a pod says that it uses, and for whom.
type Use struct {
	Group
	Resources map[string]string
}

// An instant is a time by the federation's clock, and by the steady one of State.Seen. Pods go by the steady one.
type instant struct {
	now  time.Time
	seen time.Duration
}

func (s State) instant() instant { return instant{s.Now, s.Seen} }

// A stay is one pod of one attempt.
type stay struct {
	// These are by the API. It held room from the command that placed it until the one that said that its piece was gone.
	held         Use
	placed, gone instant
	isGone       bool
	// isLost means that its attempt's outcome was Preempted when it went.
	isLost bool
	// mayOutlast means that the brokers may have given it up while it ran.
	mayOutlast bool
	// isRemodelled means that its node's GPU model has changed under it. All its time then counts under the last one.
	isRemodelled bool
	// isFromBackup means that it held room in a backup. What it did after that is in a history that was lost.
	isFromBackup bool

	// These are by its own word.
	used                 Use
	started, ended       time.Duration
	hasStarted, hasEnded bool
}

type attemptName struct {
	job    string
	number int32
}

// Stays is all that a Checker knows of pods' time.
type Stays struct {
	// byAttempt has the pods of each by rank.
	byAttempt map[attemptName][]stay
	// countedFrom is when the level came to allow accounting, or zero.
	countedFrom instant
}

// followStays notes the pods that the last command has placed, or taken to be gone.
func (c *Checker) followStays(s State) {
	if c.stays.byAttempt == nil {
		c.stays.byAttempt = map[attemptName][]stay{}
	}
	if c.stays.countedFrom.now.IsZero() && s.Level >= level.Accounting {
		c.stays.countedFrom = s.instant()
	}
	for _, doc := range s.Jobs {
		name, pods := attemptName{doc.GetName(), doc.GetStatus().GetAttempt()}, doc.GetStatus().GetPods()
		stays := c.stays.byAttempt[name]
		if stays == nil && len(pods) > 0 {
			stays = newStays(doc, s.instant())
			c.stays.byAttempt[name] = stays
		}
		for rank, pod := range pods {
			p := &stays[rank]
			if p.isGone {
				continue
			}
			if p.held.Model != pod.GetGpuModel() {
				p.held.Model, p.isRemodelled = pod.GetGpuModel(), true
			}
			if pod.GetGone() {
				p.isGone, p.gone, p.isLost = true, s.instant(), latest(doc).GetReason() == "Preempted"
				p.mayOutlast = doc.GetOnClusterLost() == "fail" || c.jobs[name.job].attempt(name.number).excused
			}
		}
	}
}

func newStays(doc *musterv1.Job, placed instant) (stays []stay) {
	for _, pod := range doc.GetStatus().GetPods() {
		group := Group{Queue: doc.GetQueue(), Owner: doc.GetStatus().GetOwner(), Cluster: pod.GetCluster(), Model: pod.GetGpuModel()}
		stays = append(stays, stay{held: Use{group, setOf(doc, pod).GetResources()}, placed: placed})
	}
	return stays
}

// stayOf returns nil unless this history has placed the pod.
func (c *Checker) stayOf(pod Pod) *stay {
	stays := c.stays.byAttempt[attemptName{pod.Job, pod.Attempt}]
	if int(pod.Rank) >= len(stays) {
		c.fail(2, "rank %d of attempt %d of job %s runs, and was never placed", pod.Rank, pod.Attempt, pod.Job)
		return nil
	}
	if stays[pod.Rank].isFromBackup {
		return nil
	}
	return &stays[pod.Rank]
}

// Uses notes what a pod uses from its start, at a time by the steady clock.
func (c *Checker) Uses(pod Pod, use Use, at time.Duration) {
	if p := c.stayOf(pod); p != nil {
		p.used, p.started, p.hasStarted = use, at, true
	}
}

// Releases notes the end of that. A pod must have ended before its room is free again, unless the brokers have given it up.
func (c *Checker) Releases(pod Pod, at time.Duration) {
	if p := c.stayOf(pod); p != nil {
		p.ended, p.hasEnded = at, true
		c.require(!p.isGone || p.mayOutlast, 2, "a pod of job %s has run on for %v after its room was free", pod.Job, at-p.gone.seen)
	}
}

// BackUp returns what a history that begins with a backup of the last State must know. It is taken at a time by the steady clock.
func (c *Checker) BackUp(at time.Duration) Stays {
	backup := Stays{byAttempt: map[attemptName][]stay{}, countedFrom: c.stays.countedFrom}
	for name, stays := range c.stays.byAttempt {
		stays = slices.Clone(stays)
		for rank := range stays {
			p := &stays[rank]
			p.isFromBackup = true
			if p.hasStarted && !p.hasEnded {
				p.ended, p.hasEnded = at, true
			}
		}
		backup.byAttempt[name] = stays
	}
	return backup
}
