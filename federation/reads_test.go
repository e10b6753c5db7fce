package federation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// usagePages follows the pages of a request to their end.
func (w *world) usagePages(req *musterv1.ListUsageRequest) (pages [][]*musterv1.Usage) {
	for {
		page, next, err := w.state.View().UsagePage(req, w.now)
		require.NoError(w.t, err)
		pages = append(pages, page)
		if next.IsZero() {
			return pages
		}
		req.Start = timestamppb.New(next)
	}
}

func TestThePagesOfUsageAddUpToTheWhole(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("hourly", 0, 20, gang(1, 20), "period: 1h, until: +3h"), reservation("once", 10, 70, gang(1, 60)))
	whole, err := w.state.View().Usage(new(musterv1.ListUsageRequest), w.now)
	require.NoError(t, err)
	require.Len(t, whole, 6)
	for size, want := range map[int32]int{0: 1, 1: 6, 4: 2, 6: 1} {
		pages := w.usagePages(&musterv1.ListUsageRequest{PageSize: size})
		assert.Len(t, pages, want, "pages of %d", size)
		same := slices.EqualFunc(whole, slices.Concat(pages...), func(a, b *musterv1.Usage) bool { return proto.Equal(a, b) })
		assert.True(t, same, "pages of %d: %v", size, pages)
	}
}

func TestAPageOfUsageCostsNoMoreForTheOccurrencesAfterIt(t *testing.T) {
	firstPage := func(occurrences int) allocated {
		w := newWorld(t, cluster("a", 1, "cpu: 2"))
		waves := "count: 32, gang: 1, duration: 1s, " + cpus(2)
		w.apply(reservation("r", 0, 1, waves, fmt.Sprintf("period: 1m, until: +%dm", occurrences)))
		view := w.state.View()
		return allocations(func() {
			page, _, err := view.UsagePage(&musterv1.ListUsageRequest{PageSize: 10}, w.now)
			require.NoError(t, err)
			require.Len(t, page, 10)
		})
	}
	assert.Less(t, firstPage(5000).bytes, 1.5*firstPage(20).bytes)
}

func TestAPageOfUsageEndsAtItsBudgetWhereChangesCancelOut(t *testing.T) {
	const reservations, occurrences = 120, 5000
	w := newWorld(t, cluster("a", reservations, "cpu: 2"))
	for i := range reservations {
		// Half of them have the even minutes, and half the odd ones.
		w.apply(reservation(fmt.Sprint("r", i), i%2, i%2+1, gang(1, 1), fmt.Sprintf("period: 2m, until: +%dm", 2*occurrences)))
	}
	pages := w.usagePages(new(musterv1.ListUsageRequest))
	require.Len(t, pages, 3, "there are 1.2 million changes, of two amounts each")
	end := w.now
	for _, step := range slices.Concat(pages...) {
		assert.Equal(t, map[string]string{"cpu": "120"}, step.GetResources())
		assert.WithinDuration(t, end, step.GetStart().AsTime(), 0)
		end = step.GetEnd().AsTime()
	}
	assert.Equal(t, 2*occurrences*time.Minute, end.Sub(w.now))
}

func TestAReservationsStatusReadsItsNodesOnceAndNotInEachOccurrence(t *testing.T) {
	status := func(nodes int) allocated {
		w := newWorld(t, cluster("a", nodes, "cpu: 2"))
		w.apply(reservation("r", 0, 1, gang(nodes, 1), "period: 1h, until: +1000h"))
		return allocations(func() { require.Len(t, w.reservation("r").GetAllocations(), 1000) })
	}
	assert.Less(t, status(1000).bytes, 1.5*status(1).bytes)
}

// search returns up to so many of the jobs that a request lists.
func (w *world) search(req *musterv1.ListJobsRequest, first federation.JobID, most int) (found []federation.JobID) {
	ids, err := w.state.View().Search("", req, first)
	require.NoError(w.t, err)
	for id := range ids {
		found = append(found, id)
		if len(found) == most {
			break
		}
	}
	return found
}

func TestNewestFirstListsTheSameJobsInReverse(t *testing.T) {
	const all = 1000
	w := uniform(t, 1, all, 2, "1")
	for i := 700; i < 950; i++ {
		name := fmt.Sprint("j", i)
		w.cancel(name)
		require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: name}}))
	}
	selectors := map[string]*musterv1.JobSelector{"all": nil, "a queue": {Queue: "q1"}, "names": {Jobs: []string{"j990", "j3", "j63"}}}
	for name, selector := range selectors {
		for _, first := range []federation.JobID{0, 1, 64, 65, 800, all, all + 5} {
			want := w.search(&musterv1.ListJobsRequest{Selector: selector}, 0, all)
			want = slices.DeleteFunc(want, func(id federation.JobID) bool { return first > 0 && id > first })
			slices.Reverse(want)
			got := w.search(&musterv1.ListJobsRequest{Selector: selector, NewestFirst: true}, first, all)
			assert.Equal(t, fmt.Sprint(want), fmt.Sprint(got), "%s, from %d", name, first)
		}
	}
}

func TestTheNewestJobsCostNoMoreForTheOlderOnes(t *testing.T) {
	newest := func(jobs int) allocated {
		w := uniform(t, 1, jobs, 1, "1")
		w.state.View()
		return allocations(func() { require.Len(t, w.search(&musterv1.ListJobsRequest{NewestFirst: true}, 0, 50), 50) })
	}
	assert.Less(t, newest(10_000).bytes, 2*newest(100).bytes)
}

func TestAGangsDocumentIsDecodedOnceForAllItsPieces(t *testing.T) {
	const clusters = 50
	w := newWorld(t, times(clusters, func(i int) string { return cluster(fmt.Sprint("c", i), 1, "cpu: 1") })...)
	before := w.state.View()
	w.submit(job("gang", fmt.Sprintf("count: %d, %s, env: {%s}", clusters, oneCPU, numbered(1000, "V%d: x")), "maxClusters: 50"))
	view := w.state.View()
	one := allocations(func() { require.Len(t, view.Pieces("c7").GetPut(), 1) })
	var updates map[string]*busv1.Update
	all := allocations(func() { updates = view.Updates(before) })
	assert.Less(t, all.objects, 2*one.objects)
	require.Len(t, updates, clusters)
	assert.True(t, proto.Equal(view.Pieces("c7").GetPut()[0], updates["c7"].GetPut()[0]))
}
