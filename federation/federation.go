// Package federation makes every scheduling decision, and holds the state that it is made on.
//
// It is pure: it does no I/O, reads no clock and starts no goroutine. Its caller drives it:
//
//  1. Have a View of the State Admit each request, and append what that returns to a log.
//  2. Apply the commands of the log to the State, in order.
//  3. Take a View of the State, and have a Planner run a Round on it: whenever the View has changed, and at the time
//     that the last Round named.
//  4. Append the Round's plan to the log, and run no other Round until that is applied.
//
// A caller may leave out the first step. Apply then does that work itself, as it does at feature level 1.
//
// The same commands give the same State, and the same View and time give the same plan, on any machine. Every error
// but those of Restore and Supported is a *musterv1.Refusal.
package federation

import (
	"iter"
	"time"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/level1"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The backends other than the default, which runs processes.
const (
	Kubernetes = spec.Kubernetes
	Simulated  = spec.Simulated
)

// SupportedLevel is the highest feature level that this version supports.
const SupportedLevel = level.Supported

// State is what the commands so far add up to. It is not safe for concurrent use.
type State struct{ s *state.State }

// View is a State at one point of its log. It never changes, so any number of goroutines may read it. While it is
// reachable, so is every later change to a job: keep none for long.
type View struct{ v *state.View }

// NewState returns the state before the first command.
func NewState() *State { return &State{state.New()} }

// Restore makes the State whose View yielded the records.
func Restore(records iter.Seq2[*logv1.Record, error]) (*State, error) {
	s, err := level1.Restore(records)
	if err != nil {
		return nil, err
	}
	return &State{s}, nil
}

// Apply carries out a command, which it may keep and rewrite, and returns what became of the things that it names. A
// command that is refused has no effect. Decisions and reports that have gone stale are dropped without an error.
func (s *State) Apply(cmd *logv1.Command) ([]*musterv1.Applied, error) {
	applied, refusal := s.apply(cmd)
	return applied, asError(refusal)
}

func (s *State) apply(cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	if cmd.GetAdmitted() == 0 {
		return s.s.Apply(cmd, level1.Rules)
	}
	return s.s.Apply(cmd, state.Record)
}

// Supported fails once a command has raised the feature level past SupportedLevel, or was of a kind that only a later
// version knows. Apply no more then.
func (s *State) Supported() error { return s.s.Supported() }

// View returns the state as it is now.
func (s *State) View() *View { return &View{s.s.Publish()} }

// Peek is View for one that is not read after the next Apply, other than by the Planner that it was given to. That saves
// copying the parts of the state that Apply changes.
func (s *State) Peek() *View { return &View{s.s.Peek()} }

// Index counts the commands that were applied.
func (v *View) Index() uint64 { return v.v.Index }

// Time returns the federation's: the latest that any command was stamped with.
func (v *View) Time() time.Time { return v.v.Now.Wall() }

// Level returns the feature level in force.
func (v *View) Level() uint32 { return v.v.Level }

// Paused reports whether the federation was restored from a backup, and not yet resumed.
func (v *View) Paused() bool { return v.v.Paused }

// Answered reports whether a command with this request key was applied, and would not be again.
func (v *View) Answered(request []byte) bool { return v.v.Answered(request) }

// Records yields a snapshot.
func (v *View) Records() iter.Seq[*logv1.Record] { return v.v.Records() }

// Fork returns a State of its own that starts from v, to try commands on.
func (v *View) Fork() *State { return &State{v.v.Fork()} }

// Check refuses a document that no State would take, with all its faults, and otherwise fills in its defaults.
func Check(doc *musterv1.Document) error { return asError(spec.Document(doc, level.Supported)) }

// CheckUpdate refuses new values that no job could take, and otherwise returns them as the log has them.
func CheckUpdate(req *musterv1.UpdateJobsRequest) (*logv1.JobUpdate, error) {
	update, refusal := spec.Update(req)
	return update, asError(refusal)
}

// asError puts a refusal into words. It keeps a nil pointer from becoming an error that is not nil.
func asError(refusal *musterv1.Refusal) error {
	if refusal == nil {
		return nil
	}
	return cause.Worded(refusal)
}
