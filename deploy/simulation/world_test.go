// Package simulation runs the production state, Planner and both ends of the protocol on a virtual clock and network,
// under faults that a seed chooses, and has package check watch every step.
//
// Raft, NATS and the pods' hosts are models that do the worst that the real ones may. Package harness tests those.
package simulation

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/google/btree"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
)

const (
	// Faults and requests come for this long. Then all is mended, and every job must finish within calm.
	storm = 90 * time.Second
	calm  = time.Hour
	// After mending, a guarantee or a booked slot must be had within reclaiming.
	mending    = 30 * time.Second
	reclaiming = 20 * time.Second
)

var epoch = time.Unix(1e9, 0)

// A rule is a duty of brokers or agents, which a test may have the simulation break.
type rule string

const (
	journalFirst rule = "an agent writes a piece to its journal before it starts it"
	verifyFirst  rule = "a leader checks with a quorum before it answers a heartbeat"
	selfStop     rule = "pods stop themselves when their agent is out of touch"
	twoPhases    rule = "no piece starts before all are prepared"
	requestKeys  rule = "a request that is sent again has the same key"
	bookings     rule = "booked room is taken back from borrowers"
	reclaims     rule = "a guarantee is taken back from borrowers"
)

type world struct {
	*rand.Rand
	check.Checker
	broken rule
	trace  io.Writer
	faults map[string]int

	now    time.Duration
	events *btree.BTreeG[event]
	serial int

	network
	raft
	settings federation.Settings
	silence  time.Duration
	hosts    []*host
	workload
}

type event struct {
	at     time.Duration
	serial int
	do     func()
}

// simulate runs one seed. The trace may be nil.
func simulate(seed uint64, broken rule, trace io.Writer) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), broken: broken, trace: trace, faults: map[string]int{}}
	w.events = btree.NewG(8, func(a, b event) bool { return cmp.Or(cmp.Compare(a.at, b.at), a.serial-b.serial) < 0 })
	w.settings.StartTimeout, w.silence = w.between(5*time.Second, 20*time.Second), w.between(2*time.Second, 20*time.Second)
	w.settings.HoldAfter, w.settings.ObserveOnly = w.between(time.Second, 30*time.Second), broken == reclaims || broken == bookings
	w.settings.Flow = pick(w, "auto", "always")
	w.startBrokers(pick(w, 1, 3, 3, 3, 5))
	w.planWork()
	w.planFaults()
	w.after(storm+mending, w.watchClaims)

	for w.Err() == nil && w.now < storm+calm && (w.now <= storm || !w.finished()) {
		next, _ := w.events.DeleteMin()
		w.now = next.at
		next.do()
	}
	for _, b := range w.brokers {
		b.catchUp()
	}
	w.Done()
	return w
}

func (w *world) watchClaims() {
	w.every(time.Second, func() bool {
		if w.unanswered == 0 {
			w.Owed(w.seen, epoch.Add(w.now), reclaiming)
			w.Honoured(w.seen, epoch.Add(w.now), reclaiming)
		}
		return true
	})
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

// strikes injects a fault with the given probability, while the storm lasts.
func (w *world) strikes(probability float64, fault string) bool {
	if w.now >= storm || w.Float64() >= probability {
		return false
	}
	w.count(fault)
	return true
}

func (w *world) count(fault string) {
	w.faults[fault]++
	w.say("fault: %s", fault)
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
