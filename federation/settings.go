package federation

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/internal/bound"
)

// Settings tune a Planner. A zero field takes its default.
type Settings struct {
	// StartTimeout is how long a placed gang has to get all its pods running.
	StartTimeout time.Duration
	// Retention is how long a finished job is kept.
	Retention time.Duration
	// HoldAfter is the longest that a job is passed by others before room is held for it.
	HoldAfter time.Duration
	// HalfLife has shares remember past use, which counts half as much after each such time. With 0 they remember nothing.
	HalfLife  time.Duration
	Balancing *Balancing
	// ObserveOnly has jobs say whom they would evict, and evict nobody.
	ObserveOnly bool
	// Flow says when single pods are placed together on a flow network: "always", "never", or "auto" for the sizes of
	// batch at which that pays.
	Flow string

	bounds *bound.Lowered
}

func init() { //nolint:gochecknoinits // So the fault simulation can lower bounds, and no field has to be exported for it.
	bound.Attach = func(settings any, lowered *bound.Lowered) {
		settings.(*Settings).bounds = lowered //nolint:forcetypeassert // Package bound cannot name the type.
	}
}

// batches has, for each setting of Flow, the least and the most pods that it gets.
var batches = map[string]struct{ least, most int }{"auto": {4, 32}, "always": {1, math.MaxInt32}, "never": {1, 0}}

// Balancing paces the evening out of shares between queues that borrow.
type Balancing struct {
	// Interval is the least time between two rounds that evict for it.
	Interval time.Duration
	// RoundCap is the fraction of the fleet that one round may take back. With 0, there is no balancing.
	RoundCap float64
	// DeadZone is the fraction of its guarantee by which a queue may exceed that and lose nothing.
	DeadZone float64
	// Damping is the fraction of a queue's excess that one round takes.
	Damping float64
}

// DefaultSettings returns what a Planner does unless it is told otherwise.
func DefaultSettings() Settings {
	return Settings{
		StartTimeout: 2 * time.Minute, Retention: 7 * 24 * time.Hour, HoldAfter: 24 * time.Hour, Flow: "auto",
		Balancing: &Balancing{Interval: 3 * time.Second, RoundCap: 0.1, DeadZone: 0.1, Damping: 0.2},
	}
}

// Check refuses settings that make no sense.
func (s Settings) Check() error {
	b := cmp.Or(s.Balancing, new(Balancing))
	for _, d := range []time.Duration{s.StartTimeout, s.Retention, s.HoldAfter, s.HalfLife, b.Interval} {
		if d < 0 || d > spec.MaxDuration {
			return errors.New(d.String() + " is out of range for a setting; give a duration from 0 to 10 years")
		}
	}
	if _, ok := batches[s.Flow]; !ok && s.Flow != "" {
		return fmt.Errorf("%q does not say when to use the flow; write auto, always or never", s.Flow)
	}
	for _, fraction := range []float64{b.RoundCap, b.DeadZone, b.Damping} {
		if !(0 <= fraction && fraction <= 1) {
			return errors.New("the round cap, the dead zone and the damping are fractions; give each as a number from 0 to 1")
		}
	}
	return nil
}

// complete fills in the defaults.
func (s Settings) complete() round.Settings {
	defaults := DefaultSettings()
	balancing := cmp.Or(s.Balancing, defaults.Balancing)
	batch := batches[cmp.Or(s.Flow, defaults.Flow)]
	return round.Settings{
		StartTimeout: cmp.Or(s.StartTimeout, defaults.StartTimeout),
		Retention:    cmp.Or(s.Retention, defaults.Retention),
		HalfLife:     s.HalfLife,
		Policy: policy.Settings{
			ObserveOnly:     s.ObserveOnly,
			HoldAfter:       cmp.Or(s.HoldAfter, defaults.HoldAfter),
			BalanceInterval: balancing.Interval,
			Pace: share.Pace{
				RoundCap: inMillionths(balancing.RoundCap),
				DeadZone: inMillionths(balancing.DeadZone),
				Damping:  inMillionths(balancing.Damping),
			},
		},
		LeastBatch: batch.least,
		MostBatch:  batch.most,
		Bounds:     s.bounds,
	}
}

// inMillionths makes a fraction exact, so that no plan rests on floating point.
func inMillionths(fraction float64) resource.Ratio {
	return resource.Ratio{Part: int64(math.Round(fraction * 1e6)), Of: 1e6}
}
