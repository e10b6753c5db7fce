package federation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// request returns a Submit that has a key.
func (w *world) request(key string, docs ...string) *logv1.Command {
	file, err := document.Read("test", stream(docs), federation.Check)
	require.NoError(w.t, err)
	return &logv1.Command{Request: []byte(key), Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: file.Documents}}}
}

// cordonA acts on all of cluster a.
func (w *world) cordonA(action musterv1.CordonRequest_Action) {
	w.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: "a", Action: action}}})
}

func code(err error) string { return musterv1.AsRefusal(err).GetCause().GetCode() }

func TestApplyBooksTheRoomThatTheLeaderChoseAndPlansNothing(t *testing.T) {
	w := twoByTwo(t)
	admitted := w.admit(w.request("k", reservation("r", 10, 60, gang(2, 10))))
	allocation := admitted.GetSubmit().GetResolutions()[0].GetSeries()[0].GetAllocations()[0]
	allocation.Start += int64(25 * time.Minute)
	allocation.End += int64(25 * time.Minute)
	_, err := w.log(admitted)
	require.NoError(t, err)
	require.Equal(t, "Booked a:35-45", w.slots("r"), "any planner would have chosen minute 10")
}

func TestARequestWhoseRoomHasGoneMeanwhileIsAdmittedAgain(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"another reservation": func(w *world) { w.apply(reservation("other", 10, 20, gang(2, 10))) },
		"a cordon":            func(w *world) { w.cordonA(musterv1.CordonRequest_Cordon) },
		"a protected job":     func(w *world) { w.run(job("stays", cpus(2), "queue: safe, clusterSelector: {}")) },
		"a lower max":         func(w *world) { w.apply(queue("default", "clusters: {a: {max: {cpu: 2}}}")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := twoByTwo(t, queue("safe", "protected: true, max: {cpu: 2}"))
			request := w.request("k", job("first", oneCPU), reservation("r", 10, 20, gang(2, 10)))
			admitted := w.admit(request)
			meanwhile(w)

			_, err := w.log(admitted)
			require.True(t, federation.IsOutdated(err), err)
			_, err = w.state.View().Find("", "first")
			require.Error(t, err, "a file is applied whole or not at all")

			_, err = w.do(request)
			require.NoError(t, err)
			require.Equal(t, "Booked b:10-20", w.slots("r"))
		})
	}
}

func TestAnUpdateOfAReservationThatHasChangedMeanwhileIsOutdated(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("r", 10, 60, gang(1, 10)))
	update := w.admit(w.request("update", reservation("r", 10, 60, gang(1, 20))))
	repeat := w.admit(w.request("repeat", reservation("r", 10, 60, gang(1, 10))))
	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: "r"}}))
	for _, admitted := range []*logv1.Command{update, repeat} {
		_, err := w.log(admitted)
		assert.True(t, federation.IsOutdated(err), err)
	}
}

func TestARefusalByTheLeaderIsLoggedWithoutTheFileAndGivenAgain(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("all", 0, 60, gang(4, 60), "maxClusters: 2"))
	request := w.request("k", job("j", oneCPU), reservation("late", 0, 60, gang(1, 10)))
	admitted := w.admit(request)
	require.Nil(t, admitted.GetSubmit())
	require.Empty(t, admitted.GetRefusal().GetMessage(), "the log holds no words")

	_, first := w.log(admitted)
	require.Equal(t, "NodesBooked", code(first))
	require.EqualValues(t, 1, musterv1.AsRefusal(first).GetDocument())
	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: "all"}}))
	w.restart()
	_, again := w.do(request)
	require.EqualError(t, again, first.Error())
}

func TestAFileOfSeveralCommandsIsRefusedBeforeAnyIsLogged(t *testing.T) {
	for _, inForce := range []uint32{level.First, level.Admission} {
		w := newWorldAt(t, inForce, cluster("a", 1, "cpu: 2"))
		first := w.request("1", queue("q"), job("a", oneCPU, "queue: q"))
		admitted, err := w.state.View().Admit(w.now, first, w.request("2", job("b", oneCPU, "queue: q")))
		require.NoError(t, err)
		require.Len(t, admitted, 2)

		_, err = w.state.View().Admit(w.now, first, w.request("2", job("b", oneCPU), job("c", oneCPU, "queue: other")))
		require.ErrorContains(t, err, `there is no queue "other"`)
		require.EqualValues(t, 3, musterv1.AsRefusal(err).GetDocument())
	}
}

func TestLevel1LogsNothingThatTheFirstReleaseLacks(t *testing.T) {
	w := newWorldAt(t, level.First, cluster("a", 1, "cpu: 2"))
	admitted := w.admit(w.request("k", reservation("r", 10, 60, gang(1, 10))))
	require.EqualValues(t, level.First, level.Of(admitted).Level)
	w.must(admitted)
	w.cordonA(musterv1.CordonRequest_Cordon)
	quick, slow := w.planner.Round(w.state.View(), w.now).Parts()
	require.Nil(t, slow)
	require.EqualValues(t, level.First, level.Of(planned(quick)).Level)
}

func TestACommandThatWasOnItsWayWhileTheLevelRoseStillCounts(t *testing.T) {
	w := newWorldAt(t, level.First, cluster("a", 1, "cpu: 2"))
	admitted := w.admit(w.request("k", reservation("r", 10, 60, gang(1, 10))))
	w.raise(level.Admission)
	_, err := w.log(admitted)
	require.NoError(t, err)
	require.Equal(t, "Booked a:10-20", w.slots("r"))
}

func TestOtherRoomIsLookedForApartFromTheRound(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("r", 10, 20, gang(2, 10)))
	w.cordonA(musterv1.CordonRequest_Cordon)
	w.apply(job("j", oneCPU, "timeLimit: 1m"))
	quick, slow := w.planner.Round(w.state.View(), w.now).Parts()
	w.must(planned(quick))
	require.Equal(t, names{"j"}, w.all(starting))
	require.Equal(t, "Booked", w.slots("r"))
	w.must(planned(slow()))
	require.Equal(t, "Booked b:10-20", w.slots("r"))
}

func TestABookingThatIsBeingMovedSaysSo(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("r", 0, 20, gang(2, 20)), job("j", oneCPU, "reservation: r"))
	w.cordonA(musterv1.CordonRequest_Cordon)
	w.planner.Round(w.state.View(), w.now)
	e := w.planner.Explain(w.id("j"), w.now)
	assert.Equal(t, "it is being moved, since capacity was lost in cluster a", w.reservation("r").GetMessage())
	assert.Equal(t, "reservation r is being moved, since capacity was lost in cluster a", e.GetMessage())
	require.Len(t, e.GetRemedies(), 1)
	assert.Equal(t, "wait until reservation r has been moved", e.GetRemedies()[0].GetMessage())
}

func TestASlotThatIsAboutToBeginIsMovedBeforeOlderReservations(t *testing.T) {
	w := twoByTwo(t)
	for i := range 50 {
		w.apply(reservation(fmt.Sprint("later", i), 60+i, 61+i, gang(2, 1)))
	}
	w.apply(reservation("soon", 1, 2, gang(2, 1)))
	w.cordonA(musterv1.CordonRequest_Cordon)
	w.must(planned(w.planner.Round(w.state.View(), w.now).Plan()))
	assert.Equal(t, []string{"Booked b:1-2", "Booked"}, []string{w.slots("soon"), w.slots("later0")})
	w.schedule()
	assert.Equal(t, "Booked b:109-110", w.slots("later49"))
}

func TestAStaleSearchForOtherRoomIsMadeAgain(t *testing.T) {
	t.Run("that found room which is now taken", func(t *testing.T) {
		w := twoByTwo(t, cluster("c", 2, "cpu: 2"))
		w.apply(reservation("r", 10, 20, gang(2, 10)))
		w.cordonA(musterv1.CordonRequest_Cordon)
		_, slow := w.planner.Round(w.state.View(), w.now).Parts()
		w.apply(reservation("newer", 10, 20, gang(2, 10)))
		w.must(planned(slow()))
		w.schedule()
		require.Equal(t, []string{"Booked c:10-20", "Booked b:10-20"}, []string{w.slots("r"), w.slots("newer")})
	})
	t.Run("that found none before some came back", func(t *testing.T) {
		w := newWorld(t, cluster("a", 2, "cpu: 2"))
		w.apply(reservation("r", 10, 20, gang(2, 10)))
		w.cordonA(musterv1.CordonRequest_Cordon)
		_, slow := w.planner.Round(w.state.View(), w.now).Parts()
		w.cordonA(musterv1.CordonRequest_Uncordon)
		w.must(planned(slow()))
		w.schedule()
		require.Equal(t, "Booked a:10-20", w.slots("r"))
	})
}

func nightly(n int) (docs []string) {
	for i := range n {
		stage := fmt.Sprintf("count: 2, resources: {nvidia.com/gpu: 8}, duration: %dh", 1+i%3)
		docs = append(docs, reservation(fmt.Sprint("night", i), 10*60, 20*60, stage, "period: 24h, prefer: quiet"))
	}
	return docs
}

func TestHundredsOfNightlyReservationsAreWithinTheBudgetOfOneRequest(t *testing.T) {
	w := newWorld(t, cluster("a", 400, "nvidia.com/gpu: 8"))
	w.apply(nightly(500)...)
	require.Len(t, slices.Collect(w.state.View().Reservations("", w.now)), 500)
}

func TestAFileThatTakesTooMuchPlanningIsRefusedAtTheReservationThatExceedsIt(t *testing.T) {
	w := newWorld(t, cluster("a", 5000, "cpu: 1"))
	var docs []string
	for i := range 100 {
		docs = append(docs, reservation(fmt.Sprint("r", i), 10*i, 10*i+10, "count: 5000, duration: 10m, "+oneCPU))
	}
	_, err := w.try(new(logv1.Command), docs...)
	require.Equal(t, "TooMuchPlanning", code(err))
	require.Empty(t, slices.Collect(w.state.View().Reservations("", w.now)))

	at := musterv1.AsRefusal(err).GetDocument()
	w.apply(docs[:at]...)
	w.apply(docs[:at+1]...)
}

func TestABrokenReservationHasTheCauseOfItsLoss(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 2"))
	w.apply(reservation("r", 10, 20, gang(2, 10)))
	require.Nil(t, w.reservation("r").GetCause())
	w.grow(cluster("a", 1, "cpu: 2"))
	w.schedule()
	w.restart()
	lost := &musterv1.Cause{Code: "NodeLost", Args: map[string]string{"cluster": "a", "node": "a-1"}}
	requireSame(t, []*musterv1.Cause{lost}, []*musterv1.Cause{w.reservation("r").GetCause()})
}

func TestAnAttemptHasACauseFromLevel2OnAndTheSameWordsAtBoth(t *testing.T) {
	for inForce, want := range map[uint32]map[string]string{level.First: nil, level.Codes: {"name": "a"}} {
		w := newWorldAt(t, inForce, cluster("a", 1, "cpu: 1"))
		w.run(job("j", oneCPU))
		w.cordonA(musterv1.CordonRequest_Drain)
		w.restart()
		attempt := w.status("j").GetAttempts()[0]
		assert.Equal(t, "a was drained", attempt.GetMessage())
		assert.Equal(t, want, attempt.GetCause().GetArgs())
	}
}
