package state

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Dependency is one job's coming after another. The other has the lower id, so dependencies form no cycle.
type Dependency struct {
	Job, On JobID
	Kind    logv1.DependencyRecord_Kind
}

// DependencyStatus is all that a job needs to know of one that it comes after. So it does not matter whether that is still kept.
type DependencyStatus struct {
	// Ended is the other job's state if it has finished, and else Unknown.
	Ended musterv1.JobStatus_State
	// Met stays true if the other job is requeued, until this one is too.
	Met bool
}

// Field returns the field of a document that lists dependencies of this kind.
func (d Dependency) Field() string { return [...]string{"after", "afterAny", "afterFailure"}[d.Kind] }

// DependencyLists returns the lists of a job's document, by their kind.
func DependencyLists(doc *musterv1.Job) [3][]string {
	return [...][]string{doc.GetAfter(), doc.GetAfterAny(), doc.GetAfterFailure()}
}

func (d Dependency) isMetBy(state musterv1.JobStatus_State) bool {
	switch d.Kind {
	case logv1.DependencyRecord_After:
		return state == Succeeded
	case logv1.DependencyRecord_AfterFailure:
		return state == Failed
	default:
		return state.Finished()
	}
}

func (d Dependency) byJob(other Dependency) int {
	return cmp.Or(cmp.Compare(d.Job, other.Job), cmp.Compare(d.On, other.On), cmp.Compare(d.Kind, other.Kind))
}

func (d Dependency) byOther(other Dependency) int {
	return cmp.Or(cmp.Compare(d.On, other.On), d.byJob(other))
}

// DependenciesOf yields a job's, in the order of the jobs that it comes after.
func (v *View) DependenciesOf(job JobID) iter.Seq2[Dependency, DependencyStatus] {
	return func(yield func(Dependency, DependencyStatus) bool) {
		for d, status := range v.dependencies.From(Dependency{Job: job}) {
			if d.Job != job || !yield(d, status) {
				return
			}
		}
	}
}

// DependantsOf yields the dependencies on a job, or on any task of a range.
func (v *View) DependantsOf(job *Job) iter.Seq[Dependency] {
	return func(yield func(Dependency) bool) {
		for d := range v.dependants.From(Dependency{On: job.First()}) {
			if d.On > job.ID || !yield(d) {
				return
			}
		}
	}
}

// StatusOf returns a dependency's.
func (v *View) StatusOf(d Dependency) DependencyStatus { return v.dependencies.Get(d) }

// findDependencies returns those that the next job would have with an owner's document.
func (v *View) findDependencies(owner string, doc *musterv1.Job) (found map[Dependency]DependencyStatus, _ *musterv1.Refusal) {
	for kind, refs := range DependencyLists(doc) {
		for i, ref := range refs {
			d := Dependency{Job: v.LastJob + 1, Kind: logv1.DependencyRecord_Kind(kind)}
			other, refusal := v.Find(owner, ref)
			if refusal != nil {
				return nil, cause.NoSuchDependency.Invalid(fmt.Sprintf("%s[%d]", d.Field(), i), cause.Args{"job": ref})
			}
			if found == nil {
				found = map[Dependency]DependencyStatus{}
			}
			d.On = other.ID
			found[d] = DependencyStatus{Ended: other.ending()}
		}
	}
	return found, nil
}

func (j *Job) ending() musterv1.JobStatus_State {
	if j.State.Finished() {
		return j.State
	}
	return musterv1.JobStatus_Unknown
}

// A dependency counts as this many bytes of its job's document, which is about what it takes.
const dependencyBytes = 64

func (s *State) addDependency(owner string, d Dependency, status DependencyStatus) {
	s.dependencies.put(d, status)
	s.dependants.put(d, struct{}{})
	s.owned.at(owner).jobBytes += dependencyBytes
}

func (s *State) removeDependencies(job *Job) {
	if s.dependencies.Len() == 0 {
		return
	}
	for d := range maps.Collect(s.DependenciesOf(job.ID)) {
		s.dependencies.remove(d)
		s.dependants.remove(d)
		s.owned.at(job.Owner).jobBytes -= dependencyBytes
	}
}

// awaitDependencies has a job that is new or requeued wait for those of its dependencies that are not met now.
func (s *State) awaitDependencies(job *Job) {
	for d, status := range maps.Collect(s.DependenciesOf(job.ID)) {
		status.Met = d.isMetBy(status.Ended)
		s.dependencies.put(d, status)
		if !status.Met {
			job.Awaits++
		}
	}
}

// lostDependency describes the first of a job's dependencies whose other job has ended in the wrong way. It returns nil if there
// is none.
func (v *View) lostDependency(job JobID) cause.Args {
	for d, status := range v.DependenciesOf(job) {
		if status.Ended.Finished() && !d.isMetBy(status.Ended) {
			return v.describeDependency(d, status)
		}
	}
	return nil
}

func (v *View) describeDependency(d Dependency, status DependencyStatus) cause.Args {
	name := v.FormatID(d.On)
	if other := v.Job(d.On); other != nil {
		name = other.Name
	}
	return cause.Args{"other": name, "otherId": v.FormatID(d.On), "field": d.Field(), "ended": status.Ended}
}

// tellDependants is for a job or a range of tasks that has finished, or was requeued. The jobs that wait for it go on, or are
// cancelled.
func (s *State) tellDependants(job *Job) {
	if s.dependants.Len() == 0 {
		return
	}
	for _, d := range slices.Collect(s.DependantsOf(job)) {
		old, status := s.Jobs.Get(d.Job), s.StatusOf(d)
		status.Ended = job.ending()
		isDecided := job.State.Finished() && !status.Met && !old.State.Finished()
		if isDecided && d.isMetBy(job.State) {
			status.Met = true
			dependant := old.edit()
			dependant.Awaits--
			dependant.Eligible = max(dependant.Eligible, s.Now)
			s.putJob(old, dependant)
		} else if isDecided {
			s.cancelJob(old, cause.DependencyFailed.With(s.describeDependency(d, status)), false)
		}
		s.dependencies.put(d, status)
	}
}
