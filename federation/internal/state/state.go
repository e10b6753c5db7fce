package state

import (
	"fmt"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// State is the one writable View. It is not safe for concurrent use.
type State struct {
	View
	changes []Change // since the last Publish
	latest  *View    // the last one published
	// toReview lists the nodes whose bookings the command may have affected. The empty name stands for a whole cluster.
	toReview []Pair
	// These say that the command has changed how much some queue may book.
	guaranteesEdited, maxReservedEdited bool
	// unknownAt is the index of a command that a later version wrote, or 0.
	unknownAt uint64
	cache
}

// A cache saves a State work. No decision rests on what it has, so it may be emptied at any time.
type cache struct {
	shared sharedTerms
	// protected is what protectedEntries returned. It is dropped when a queue changes, or a job that holds room.
	protected entryIndex
}

// New returns the state before the first command.
func New() *State {
	s := &State{View: new(emptyView()).fork()}
	s.Queues.put(DefaultQueue, &Queue{Name: DefaultQueue, Spec: &musterv1.Queue{Name: DefaultQueue}})
	return s
}

// Supported fails if the state follows rules that this code does not know.
func (s *State) Supported() error {
	const remedy = "run a later one"
	if s.Level > level.Supported {
		return fmt.Errorf("the federation is at feature level %d, and this version of Muster supports only %d; %s",
			s.Level, level.Supported, remedy)
	}
	if s.unknownAt != 0 {
		return fmt.Errorf("command %d is of a kind that this version of Muster does not know; %s", s.unknownAt, remedy)
	}
	return nil
}

// Fork returns a State of its own that starts from v, to try commands on.
func (v *View) Fork() *State {
	s := &State{View: v.fork()}
	s.feed = &feed{history: new(history)}
	return s
}

// Publish returns the state as it is now. Later commands do not affect it.
func (s *State) Publish() *View {
	if s.latest != nil && s.latest.Index == s.Index {
		return s.latest
	}
	s.latest = s.Peek()
	s.View = s.latest.fork()
	return s.latest
}

// Peek is Publish for a View that is not read after the next command, which then need not copy what it writes.
func (s *State) Peek() *View {
	s.latest = nil // An old View would keep every later change from being collected.
	if len(s.changes) > 0 {
		next := &feed{history: s.feed.history}
		s.feed.changes = s.changes
		s.feed.next = next
		s.feed = next
		s.changes = nil
	}
	return new(s.View)
}

// atomically undoes whatever change did if it ends in a refusal.
func (s *State) atomically(change func() *musterv1.Refusal) *musterv1.Refusal {
	before, changes := s.View, len(s.changes)
	s.View = before.fork()
	refusal := change()
	if refusal != nil {
		s.View = before
		s.changes = s.changes[:changes]
		s.cache = cache{}
	}
	return refusal
}
