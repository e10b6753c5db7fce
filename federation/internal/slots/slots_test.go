package slots_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/slots"
	"github.com/muster-sched/muster/federation/internal/state"
)

// booked has three nodes. Reservation r books all CPUs of the first two.
func booked(t *testing.T) *placetest.Fleet {
	t.Helper()
	f := placetest.New(t).Cluster("a", placetest.Nodes{Count: 3, Resources: "cpu=4 memory=8"})
	f.Reserve("r", 2, "cpu=4")
	return f
}

// slotFor submits a job for reservation r, and returns it with that reservation's slot.
func slotFor(f *placetest.Fleet, set placetest.Set) (*slots.Slot, *policy.Job) {
	record := f.Submit(placetest.Job{Reservation: "r", Sets: []placetest.Set{set}})
	v, c := f.View(), cache.New(nil)
	c.Sync(v)
	r := v.Reservations.Get("r")
	leaf := queues.NewTree(v, c.Fleet(), c.Backlog).Leaf(record.Queue)
	return slots.New(v, c, placetest.Now, r, &r.Slots(placetest.Now)[0]), policy.JobOf(leaf, record)
}

func TestWhereAJobGetsItsPlace(t *testing.T) {
	whole := placetest.Set{Resources: "cpu=4"}
	for name, c := range map[string]struct {
		set            placetest.Set
		borrowed, kept []string
		want           string
	}{
		"only in booked room":                 {set: placetest.Set{Count: 3, MinCount: 1, Resources: "cpu=4"}, want: "a0 a1"},
		"nowhere if it needs more":            {set: placetest.Set{Count: 3, Resources: "cpu=4"}},
		"with what the slot does not book":    {set: placetest.Set{Resources: "cpu=4 memory=8"}, want: "a0"},
		"on idle room before borrowed room":   {set: whole, borrowed: []string{"a0"}, want: "a1"},
		"where it was":                        {set: whole, kept: []string{"a1"}, want: "a1"},
		"where it was, if all is borrowed":    {set: whole, borrowed: []string{"a0", "a1"}, kept: []string{"a1"}, want: "a1"},
		"elsewhere, if that spares a victim":  {set: whole, borrowed: []string{"a1"}, kept: []string{"a1"}, want: "a0"},
		"elsewhere, if the booking has moved": {set: whole, kept: []string{"a2"}, want: "a0"},
		"at a larger size than it had": {
			set: placetest.Set{Count: 2, MinCount: 1, Resources: "cpu=4"}, kept: []string{"a1"}, want: "a0 a1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := booked(t)
			for _, node := range c.borrowed {
				f.Run(placetest.Pods(1, "cpu=1"), node)
			}
			var kept *state.BookedPlace
			if c.kept != nil {
				kept = &state.BookedPlace{Assignments: placetest.On(c.kept...)}
			}
			slot, job := slotFor(f, c.set)
			found, failed := slot.FindPlace(slot.Request(job), kept)
			require.Equal(t, c.want, placetest.Describe(found))
			require.Equal(t, found == nil, failed != nil)
		})
	}
}

func TestAPlaceThatIsTakenIsNotGivenAgain(t *testing.T) {
	slot, job := slotFor(booked(t), placetest.Set{Resources: "cpu=4"})
	request := slot.Request(job)
	slot.Take(request, placetest.On("a0"))
	require.True(t, slot.HasOtherPlace(request))
	found, _ := slot.FindPlace(request, nil)
	require.Equal(t, "a1", placetest.Describe(found))
	slot.Take(request, found)
	require.False(t, slot.HasOtherPlace(request))
	require.False(t, slot.HasRoomFor(job, []int{1}))
}

func TestASlotSuitsOnlyAJobThatAsksForSomethingWhichItBooks(t *testing.T) {
	for resources, want := range map[string]bool{"cpu=1": true, "cpu=1 memory=1": true, "memory=1": false} {
		slot, job := slotFor(booked(t), placetest.Set{Resources: resources})
		require.Equal(t, want, slot.Suits(job), resources)
	}
}
