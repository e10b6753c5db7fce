package simulation

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/google/btree"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/internal/check"
)

const (
	// Faults come for this long. A seed fails if it has not finished by its deadline.
	storm    = 90 * time.Second
	deadline = time.Hour
)

var (
	// A day ends in the storm, and with it a row of the hours that the state keeps.
	epoch = time.Date(2001, 9, 18, 23, 59, 0, 0, time.UTC)
	quiet = slog.New(slog.DiscardHandler)
)

// A world is one seed's.
type world struct {
	*rand.Rand
	trace io.Writer // or nil
	tally tally
	// checker follows the current history. A restore begins another.
	checker *check.Checker
	// failure is a broken rule that the API does not show, or that an earlier history's checker has found.
	failure error

	now    time.Duration
	events *btree.BTreeG[event]
	serial int

	settings federation.Settings
	silence  time.Duration
	// isOnlySlow is true in a seed whose only fault is a slow leader.
	isOnlySlow bool
	network
	raft
	fleet
	users
	calm
}

type event struct {
	at     time.Duration
	serial int
	do     func()
}

// simulate runs one seed.
func simulate(seed uint64, trace io.Writer) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), trace: trace, tally: tally{}}
	w.events = btree.NewG(8, func(a, b event) bool { return cmp.Or(cmp.Compare(a.at, b.at), a.serial-b.serial) < 0 })
	w.drawSettings()
	w.checker = &check.Checker{Retention: w.settings.Retention}
	w.startBrokers(pick(w, 1, 3, 3, 3, 5))
	defer w.endTerms()
	w.drawFleet()
	w.planWork()
	w.planFaults()
	w.after(storm, w.mend)

	for w.err() == nil && w.now < deadline && !w.finished {
		next, _ := w.events.DeleteMin()
		w.now = next.at
		next.do()
	}
	if w.err() != nil {
		return w
	}
	for _, b := range w.brokers {
		b.catchUp()
	}
	w.checker.Done()
	w.countHours()
	w.require(w.finished, "the seed has not come to rest, with %d requests unanswered", w.unanswered)
	return w
}

// lowestBounds has values that a fleet of a few nodes reaches.
var lowestBounds = [bound.Count]int{
	bound.PlanBytes: 100, bound.Holds: 1, bound.Rebookings: 1, bound.CarefulWork: 0, bound.BalancingWork: 0, bound.ComparedNodes: 1,
	bound.RetriedVictims: 1, bound.LookAhead: 0, bound.CoverSeeds: 1, bound.FlowWork: 2, bound.CachedOffers: 1, bound.CachedNeeds: 1,
	bound.RoundWork: 100, bound.IdleWork: 20, bound.WorkBeforeShortcut: 0,
}

func (w *world) drawSettings() {
	w.silence = w.between(2*time.Second, 20*time.Second)
	w.settings = federation.Settings{
		StartTimeout: w.between(5*time.Second, 20*time.Second), HoldAfter: w.between(time.Second, 30*time.Second), Flow: pick(w, "auto", "always", "always", "never"),
	}
	if w.draws(0.4, pruning) {
		w.settings.Retention = w.between(time.Second, time.Minute)
	}
	if w.draws(0.35, halfLife) {
		w.settings.HalfLife = w.drawHalfLife()
	}
	if w.IntN(3) == 0 {
		w.settings.Balancing = &federation.Balancing{Interval: time.Second, RoundCap: pick(w, 0, 0.5, 1), Damping: 1}
	}
	if w.IntN(3) == 0 {
		values := map[bound.Bound]int{}
		for b := range bound.Count {
			if w.draws(0.7, boundTopics[b]) {
				values[b] = lowestBounds[b]
			}
		}
		bound.Attach(&w.settings, bound.Lower(values, func(b bound.Bound) { w.tally.reach(boundTopics[b]) }))
	}
}

func (w *world) err() error { return cmp.Or(w.checker.Err(), w.failure) }

func (w *world) require(holds bool, format string, args ...any) {
	if !holds && w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

func (w *world) after(d time.Duration, do func()) {
	w.serial++
	w.events.ReplaceOrInsert(event{w.now + d, w.serial, do})
}

// every calls do at an interval, for as long as that returns true.
func (w *world) every(interval time.Duration, do func() bool) {
	w.after(interval, func() {
		if do() {
			w.every(interval, do)
		}
	})
}

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.Int64N(int64(most-least)+1))
}

// moment is how long a message or a write takes when all is well.
func (w *world) moment() time.Duration { return w.between(100*time.Microsecond, 20*time.Millisecond) }

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

// draws chooses a feature with the given probability.
func (w *world) draws(probability float64, t *topic) bool {
	drawn := w.Float64() < probability
	if drawn {
		w.tally.draw(t)
	}
	return drawn
}

// strikes injects a fault with the given probability, while the storm lasts. It takes effect at once.
func (w *world) strikes(probability float64, t *topic) bool {
	if w.now >= storm || w.isOnlySlow || !w.draws(probability, t) {
		return false
	}
	w.reach(t)
	return true
}

func (w *world) reach(t *topic) {
	w.tally.reach(t)
	w.say("reached: %s", t.name)
}

func (w *world) reachIf(reached bool, t *topic) {
	if reached {
		w.reach(t)
	}
}

func (w *world) say(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%9.3f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
