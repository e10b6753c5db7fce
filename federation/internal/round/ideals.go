package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
)

// Past use moves the ideals although nothing happens. So until it has settled, a round comes at least so many times in a half-life.
const roundsPerHalfLife = 128

// assignIdeals is step 2. Ideals go by the half-life of the state, which the plan changes to the leader's setting if that differs.
func (s *steps) assignIdeals() {
	s.tree.AssignIdeals()
	if s.view.HalfLife != s.settings.HalfLife && s.view.Level >= level.Accounting {
		s.plan.proto.HalfLife = new(int64(s.settings.HalfLife))
	}
	if s.view.HalfLife > 0 && s.tree.Root.PastMoves() {
		period := state.Time(max(s.view.HalfLife/roundsPerHalfLife, 100*time.Millisecond))
		s.alarm.set(s.now - s.now%period + period)
	}
}
