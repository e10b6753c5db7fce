// Package clock tells a broker whether its clock is fit to lead by.
//
// The leader stamps each command with its time, and the federation's time never goes back. So one command from a clock that
// is a year ahead would end every time limit and reservation, and then stop all timers for a year. To ask the peers only
// now and then would be too late for that command. Instead a broker keeps its last reading of each peer's clock, advances
// that by its own monotonic clock, and compares at every command.
package clock

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Tolerance is how far a leader's clock may be from the brokers' median.
const Tolerance = 10 * time.Second

// ErrOff is in the error of a clock that is not within Tolerance.
var ErrOff = errors.New("a broker whose clock is wrong does not lead")

// Instant is one moment by both of a broker's clocks.
type Instant struct {
	Wall time.Time
	// Steady is the reading of a clock that is never set.
	Steady time.Duration
}

// Readings holds the last reading of each peer's clock, by id, with the steady time at which it was taken. That of a peer
// which is down still counts: it is the only way to tell which of two that disagree is right.
type Readings map[string]Instant

// Offsets returns how far each clock is ahead of the voters' median. The broker's own is among them, under self.
//
// Of two in the middle the earlier counts, since a clock that is behind only holds timers up until it is set.
func (r Readings) Offsets(self string, now Instant, voters []string) map[string]time.Duration {
	times := map[string]time.Time{self: now.Wall.Round(0)} // Round drops what Go keeps of the monotonic clock
	for id, reading := range r {
		if id != self {
			times[id] = reading.Wall.Round(0).Add(now.Steady - reading.Steady)
		}
	}
	votes := []time.Time{times[self]}
	for _, id := range voters {
		if t, known := times[id]; known && id != self {
			votes = append(votes, t)
		}
	}
	slices.SortFunc(votes, time.Time.Compare)
	median := votes[(len(votes)-1)/2]

	offsets := make(map[string]time.Duration, len(times))
	for id, t := range times {
		offsets[id] = t.Sub(median)
	}
	return offsets
}

// HasQuorum reports whether more than half of the voters' clocks are known, the broker's own included. A broker begins to
// lead only then.
func (r Readings) HasQuorum(self string, voters []string) bool {
	known := 0
	for _, id := range voters {
		if _, read := r[id]; read || id == self {
			known++
		}
	}
	return 2*known > len(voters)
}

// Check returns an error that wraps ErrOff, unless an offset is within Tolerance.
func Check(offset time.Duration) error {
	if offset.Abs() <= Tolerance {
		return nil
	}
	direction := "ahead of"
	if offset < 0 {
		direction = "behind"
	}
	return fmt.Errorf("its clock is %v %s the other brokers', and %w; set it, or run NTP", offset.Abs().Round(time.Second), direction, ErrOff)
}
