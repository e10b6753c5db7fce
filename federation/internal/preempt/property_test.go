package preempt_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
)

// A history is a fleet that is kept nearly full, and caches that have followed it all.
type history struct {
	dice        placetest.Dice
	fleet       *placetest.Fleet
	view        *state.View
	index       place.Index
	allocations *preempt.Allocations
	running     []*state.Job
}

func newHistory(t *rapid.T) *history {
	h := &history{dice: func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "n") }}
	h.fleet = placetest.DrawFleet(t, h.dice)
	h.view = h.fleet.View()
	h.allocations = preempt.NewAllocations(h.view)
	return h
}

// next may end a job. It submits another, and starts that if it fits. Otherwise it returns that job.
func (h *history) next() (blocked *state.Job) {
	if len(h.running) > 0 && h.dice(0, 5) == 5 {
		i := h.dice(0, len(h.running)-1)
		h.fleet.End(h.running[i])
		h.running = slices.Delete(h.running, i, i+1)
	}
	job := h.fleet.Submit(placetest.DrawJob(h.dice))
	view := h.fleet.View()
	for change := range view.Since(h.view) {
		h.allocations.Follow(change)
	}
	h.view = view
	h.index.Sync(view)
	found := h.index.Search(place.RequestOf(job)).Largest()
	if found == nil {
		return job
	}
	h.running = append(h.running, h.fleet.Start(job, found))
	return nil
}

// ask lets the job evict all but the highest priority, and returns what it finds and spends.
func ask(index *place.Index, allocations *preempt.Allocations, job *state.Job, q preempt.Query, units int) (*preempt.Result, int) {
	for _, leaf := range []string{"default", "limited"} {
		for a := range allocations.Of(leaf) {
			allocations.SetPreemptible(a, a.Priority < 2)
		}
	}
	q.MayGo = func(v preempt.Victim, _ resource.Set) bool { return v.Priority < 2 }
	q.Request = place.RequestOf(job)
	q.Request.Budget = work.NewBudget(units)
	return allocations.FindVictims(index, q), q.Request.Budget.Spent()
}

func TestWarmCachesFindAndSpendAsNewOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		for range 30 {
			job := h.next()
			if job == nil {
				continue
			}
			q := queryFor(job)
			q.OnlyPreemptible, q.Quick = h.dice(0, 1) == 1, h.dice(0, 1) == 1
			units := []int{1 << 30, h.dice(0, 500)}[h.dice(0, 1)]
			var cold place.Index
			cold.Sync(h.view)
			want, wantSpent := ask(&cold, preempt.NewAllocations(h.view), job, q, units)
			got, gotSpent := ask(&h.index, h.allocations, job, q, units)
			require.Equal(t, outcome(want), outcome(got))
			require.Equal(t, wantSpent, gotSpent)
		}
	})
}

// fitsWithout reports whether a request can have some assignments once the victims are gone.
func fitsWithout(index *place.Index, r *place.Request, assignments []*state.Assignment, victims []preempt.Victim) bool {
	defer index.Begin().Rollback()
	for _, a := range victims {
		index.Release(place.RequestOf(a.Job), a.Assignments())
	}
	return index.Fits(r, assignments)
}

func TestTheVictimsAreEnoughAndNoneCanBeSpared(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		for range 30 {
			job := h.next()
			if job == nil {
				continue
			}
			q, released := queryFor(job), 0
			q.OnRelease = func(_ preempt.Victim, sign int) { released += sign }
			before := fmt.Sprint(h.index.Clusters())
			found, _ := ask(&h.index, h.allocations, job, q, 1<<30)
			require.Equal(t, before, fmt.Sprint(h.index.Clusters()), "the index is as it was")
			require.Zero(t, released)
			if found == nil {
				continue
			}
			require.True(t, fitsWithout(&h.index, q.Request, found.Assignments, found.Victims))
			for i, a := range found.Victims {
				require.Less(t, a.Priority, int32(2))
				others := slices.Concat(found.Victims[:i], found.Victims[i+1:])
				require.False(t, fitsWithout(&h.index, q.Request, found.Assignments, others), "%s could be spared", a.Name)
			}
		}
	})
}
