package place_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

func diceOf(t *rapid.T) placetest.Dice {
	return func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "n") }
}

// A history is a fleet in which jobs come and go, and one index that has followed it all.
type history struct {
	dice    placetest.Dice
	fleet   *placetest.Fleet
	warm    place.Index
	waiting []*state.Job
	running []*state.Job
	// round has what was done to the warm index since its last Sync, and still stands.
	round []func(*place.Index)
}

func newHistory(t *rapid.T) *history {
	h := &history{dice: diceOf(t)}
	h.fleet = placetest.DrawFleet(t, h.dice)
	for range 12 {
		h.waiting = append(h.waiting, h.fleet.Submit(placetest.DrawJob(h.dice)))
	}
	h.sync()
	return h
}

func (h *history) sync() {
	h.warm.Sync(h.fleet.View())
	h.round = nil
}

func (h *history) do(step func(*place.Index)) {
	step(&h.warm)
	h.round = append(h.round, step)
}

// cold returns a new index that holds the same room as the warm one.
func (h *history) cold() *place.Index {
	index := indexOf(h.fleet)
	for _, step := range h.round {
		step(index)
	}
	return index
}

// findRoom draws a waiting job, and returns its place in that list and its placement, which may be nil.
func (h *history) findRoom() (int, []*state.Assignment) {
	i := h.dice(0, len(h.waiting)-1)
	request := place.RequestOf(h.waiting[i])
	if single := h.warm.FitSingle(request); single != nil {
		return i, single
	}
	return i, h.warm.Search(request).Largest()
}

// step makes one change to the fleet or to the round.
func (h *history) step() {
	i, found := h.findRoom()
	job := h.waiting[i]
	switch kind := h.dice(0, 7); {
	case kind <= 2 && found != nil:
		h.running = append(h.running, h.fleet.Start(job, found))
		h.waiting[i] = h.fleet.Submit(placetest.DrawJob(h.dice))
		h.sync()
	case kind == 3 && found != nil:
		h.do(func(index *place.Index) { index.Charge(place.RequestOf(job), found) })
	case kind == 4 && found != nil:
		nomination := &place.Nomination{Job: job, Claim: h.dice(0, 1) == 1}
		h.do(func(index *place.Index) { index.Nominate(nomination, found) })
	case kind == 5:
		h.fleet.Cordon(fmt.Sprint("a", h.dice(0, 1)), musterv1.CordonRequest_Action(h.dice(0, 1)))
		h.sync()
	case kind == 6 && len(h.running) > 0:
		ended := h.dice(0, len(h.running)-1)
		h.fleet.End(h.running[ended])
		h.running = slices.Delete(h.running, ended, ended+1)
		h.sync()
	}
}

// answers writes down all that an index says of each waiting job, and what that costs.
func (h *history) answers(index *place.Index, units int) (answers []string) {
	for _, job := range h.waiting {
		request := place.RequestOf(job)
		request.Respects = func(*place.Nomination) bool { return job.Priority == 0 }
		request.Budget = work.NewBudget(units)
		s := index.Search(request)
		found := s.Largest()
		answers = append(answers, fmt.Sprintln(job.Name, describe(found), "spent", request.Budget.Spent(), "of", index.WorkFor(job.Shape),
			s.Exhausted(), s.Shortfall(), s.Overrun, s.HeldFor != nil, "single", describe(index.FitSingle(request))))
	}
	return append(answers, fmt.Sprint(index.Clusters()))
}

const ample = 1 << 30

func TestAWarmIndexAnswersAndSpendsAsANewOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		for range 20 {
			h.step()
			units := []int{ample, h.dice(0, 100)}[h.dice(0, 1)]
			require.Equal(t, h.answers(h.cold(), units), h.answers(&h.warm, units))
		}
	})
}

func TestATrialThatIsRolledBackLeavesTheIndexAsItWas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		for range 15 {
			h.step()
		}
		chargeSome := func() {
			for range h.dice(1, 4) {
				i, found := h.findRoom()
				h.warm.Charge(place.RequestOf(h.waiting[i]), found)
			}
		}
		before := h.answers(&h.warm, ample)
		outer := h.warm.Begin()
		for _, job := range h.running[:h.dice(0, len(h.running))] {
			h.warm.Release(place.RequestOf(job), job.Assignments())
		}
		chargeSome()
		between := h.answers(&h.warm, ample)
		inner := h.warm.Begin()
		chargeSome()
		h.answers(&h.warm, ample) // That fills the caches with what must not outlast the trial.

		inner.Rollback()
		require.Equal(t, between, h.answers(&h.warm, ample))
		outer.Rollback()
		require.Equal(t, before, h.answers(&h.warm, ample))
	})
}

func TestCanFitAgreesWithFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		for range 10 {
			h.step()
			for _, job := range h.waiting {
				request, sizes := place.RequestOf(job), job.Shape.Sizes(gang.Range.Full)
				require.Equal(t, h.warm.Search(request).Fit(sizes) != nil, h.warm.Search(request).CanFit(sizes))
			}
		}
	})
}

// canPack tries each way to put the pods of some sets, one by one, on the nodes.
func canPack(sets []*state.PodSet, nodes []*place.Node, rooms []resource.Room) bool {
	if len(sets) == 0 {
		return true
	}
	for i, room := range rooms {
		if !nodes[i].Suits(sets[0]) || !room.Fits(1, sets[0].Request) {
			continue
		}
		rooms[i] = room.Without(1, sets[0].Request)
		fits := canPack(sets[1:], nodes, rooms)
		rooms[i] = room
		if fits {
			return true
		}
	}
	return false
}

func TestNoRoomIsMissingForAGangThatCanBePacked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dice := diceOf(t)
		drawSize := func(most int) string { return fmt.Sprintf("cpu=%d memory=%d", dice(1, most), dice(1, most)) }
		drawZone := func() string { return []string{"", "zone=x"}[dice(0, 1)] }
		var groups []nodes
		for range 3 {
			groups = append(groups, nodes{Resources: drawSize(6), Labels: drawZone(), MaxPods: dice(0, 3)})
		}
		var j job
		for range dice(2, 3) {
			j.Sets = append(j.Sets, set{Count: dice(1, 2), Resources: drawSize(3), Selector: drawZone()})
		}
		f := placetest.New(t).Cluster("a", groups...)
		request := place.RequestOf(f.Submit(j))
		index, sizes := indexOf(f), request.Shape.Sizes(gang.Range.Full)

		var all []*place.Node
		var rooms []resource.Room
		for _, name := range []string{"a0", "a1", "a2"} {
			n := index.Node(placetest.Key(name))
			all, rooms = append(all, n), append(rooms, n.Room(request))
		}
		var eachPod []*state.PodSet
		for i, size := range sizes {
			eachPod = append(eachPod, slices.Repeat([]*state.PodSet{&request.Shape.Sets[i]}, size)...)
		}
		s := index.Search(request)
		if canPack(eachPod, all, rooms) {
			require.Zero(t, slices.Max(s.Missing(sizes)))
		} else {
			require.Nil(t, s.Fit(sizes))
		}
	})
}
