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

// Reading is a peer's wall clock, with the broker's own steady time at which it was read.
type Reading struct {
	Instant
	// Outvoted means that the peer has said that a majority is against its clock. It may know of clocks that others do not.
	Outvoted bool
}

// Poll is all that a broker knows of the clocks.
type Poll struct {
	// Self is the broker's own id.
	Self string
	Now  Instant
	// Voters are the ids of the brokers that have a vote in Raft. Only their clocks count, beside the broker's own.
	Voters []string
	// Readings has the last reading of each peer, by id. The reading of a peer that is down still counts: it is the best way
	// to tell which of two clocks that disagree is right.
	Readings map[string]Reading
	// Logged is the federation's time.
	Logged time.Time
}

// ownTime returns what the broker's own clock shows.
func (p Poll) ownTime() time.Time { return wallOnly(p.Now.Wall) }

// timeOf returns what a broker's clock shows now, if that is known.
func (p Poll) timeOf(id string) (t time.Time, known bool) {
	if id == p.Self {
		return p.ownTime(), true
	}
	reading, known := p.Readings[id]
	sinceReading := p.Now.Steady - reading.Steady
	return wallOnly(reading.Wall).Add(sinceReading), known
}

// wallOnly drops what Go keeps of the monotonic clock in a Time, which would hide a jump of the wall clock.
func wallOnly(t time.Time) time.Time { return t.Round(0) }

// These choose the readings that count in votes.
func anyReading(Reading) bool    { return true }
func notOutvoted(r Reading) bool { return !r.Outvoted }

// votes returns the broker's own time and the times of the other voters whose readings count, the earliest first.
func (p Poll) votes(counts func(Reading) bool) []time.Time {
	votes := []time.Time{p.ownTime()}
	for _, id := range p.Voters {
		if id == p.Self {
			continue
		}
		t, known := p.timeOf(id)
		if known && counts(p.Readings[id]) {
			votes = append(votes, t)
		}
	}
	slices.SortFunc(votes, time.Time.Compare)
	return votes
}

// median returns the middle of some sorted votes. Of two in the middle it takes the earlier, since a clock that is behind
// only holds timers up until it is set. It takes the later if the log shows that the earlier is behind.
func (p Poll) median(votes []time.Time) time.Time {
	earlier, later := votes[(len(votes)-1)/2], votes[len(votes)/2]
	if p.Logged.Sub(earlier) > Tolerance {
		return later
	}
	return earlier
}

// Offset returns how far a broker's clock is ahead of the median, or 0 if that is not known.
func (p Poll) Offset(id string) time.Duration {
	t, known := p.timeOf(id)
	if !known {
		return 0
	}
	median := p.median(p.votes(notOutvoted))
	return t.Sub(median)
}

// Outvoted reports whether most of the clocks that the broker knows agree with each other, and not with its own.
func (p Poll) Outvoted() bool {
	votes := p.votes(anyReading)
	median := p.median(votes)
	agreeing := 0
	for _, vote := range votes {
		if agree(vote, median) {
			agreeing++
		}
	}
	mostAgree := 2*agreeing > len(votes)
	return mostAgree && !agree(p.ownTime(), median)
}

func agree(a, b time.Time) bool { return a.Sub(b).Abs() <= Tolerance }

// HasQuorum reports whether more than half of the voters' clocks are known, the broker's own included. A broker begins to
// lead only then.
func (p Poll) HasQuorum() bool {
	return 2*len(p.votes(anyReading)) > len(p.Voters)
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
	return fmt.Errorf("its clock is %v %s the other brokers', and %w; set it, or run NTP",
		offset.Abs().Round(time.Second), direction, ErrOff)
}
