package federation_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// reservation is one of a single stage, between two minutes from now.
func reservation(name string, arrival, deadline int, stage string, more ...string) string {
	return fmt.Sprintf("kind: Reservation, name: %s, arrival: +%dm, deadline: +%dm, stages: [{%s}], %s", name, arrival, deadline, stage, strings.Join(more, ", "))
}

// gang is a stage of pods of 2 CPUs.
func gang(pods, minutes int) string {
	return fmt.Sprintf("count: %d, %s, duration: %dm", pods, cpus(2), minutes)
}

func (w *world) reservation(name string) *musterv1.ReservationStatus {
	for r := range w.state.View().Reservations(name, w.now) {
		return r.GetStatus()
	}
	return nil
}

// slots gives a reservation's state and allocations, in minutes from the world's start, as in "Booked a:10-20".
func (w *world) slots(name string) string {
	status := w.reservation(name)
	text := status.GetState().String()
	for _, a := range status.GetAllocations() {
		text += fmt.Sprintf(" %s:%d-%d", a.GetCluster(), (a.GetStart().GetSeconds()-1e9)/60, (a.GetEnd().GetSeconds()-1e9)/60)
	}
	return text
}

func (w *world) refusal(docs ...string) string {
	_, err := w.try(new(logv1.Command), docs...)
	require.Error(w.t, err)
	return err.Error()
}

func twoByTwo(t *testing.T, more ...string) *world {
	t.Helper()
	return newWorld(t, append(more, cluster("a", 2, "cpu: 2"), cluster("b", 2, "cpu: 2"))...)
}

func TestABookingTakesTheFewestClustersAndThenTheBestTime(t *testing.T) {
	w := twoByTwo(t)
	for _, c := range []struct{ doc, want string }{
		{reservation("r", 10, 99, gang(1, 10)), "a:10-20"},
		{reservation("s", 10, 99, gang(2, 10), "maxClusters: 2"), "b:10-20"},
		{reservation("t", 10, 99, gang(3, 10), "maxClusters: 2"), "a:20-30 b:20-30"},
		{reservation("u", 10, 99, gang(2, 10), "prefer: late"), "a:89-99"},
		{reservation("v", 10, 99, gang(1, 10), "prefer: quiet"), "a:30-40"},
		{reservation("w", 50, 80, gang(4, 10)+", gang: 2"), "a:50-60 a:60-70"},
	} {
		w.apply(c.doc)
		assert.Equal(t, "Booked "+c.want, w.slots(c.doc[25:26]))
	}
}

func TestABookingFitsOnNodesAndInOneNetwork(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 3"), cluster("b", 1, "cpu: 2", "network: other"))
	w.apply(reservation("r", 0, 10, gang(2, 10)))
	assert.Contains(t, w.refusal(reservation("s", 0, 10, gang(1, 10), "clusterSelector: {x: y}")), "no cluster that takes work matches")
	assert.Contains(t, w.refusal(reservation("s", 20, 30, gang(3, 10), "maxClusters: 2")), "stages[0].gang: 3 pods of 2 cpu exceed")
	w.apply(reservation("s", 0, 10, gang(1, 10)))
	assert.Equal(t, "it does not fit between 2001-09-09T01:46:40Z and 2001-09-09T01:56:40Z: the nodes have too little capacity that is not booked, or held by protected jobs; "+
		"the earliest that it would fit is 2001-09-09T01:56:40Z, with a later deadline", w.refusal(reservation("t", 0, 10, gang(1, 10))), "2 CPUs are left, on two nodes")
}

func TestARefusalNamesTheLimitAndTheEarliestTime(t *testing.T) {
	for limits, want := range map[string][2]string{
		"maxReserved: {cpu: 2}":           {"maxReserved of queue top (2 cpu)", "T02:46:40Z, with a later deadline"},
		"max: {cpu: 3}":                   {"max of queue top (3 cpu)", "T02:46:40Z, with a later deadline"},
		"maxReservedAverage: {cpu: 125m}": {"maxReservedAverage of queue top (125m cpu)", "10T01:16:40Z, with that as its arrival"},
	} {
		w := twoByTwo(t, queue("top", limits), queue("top.x"), queue("top.y"))
		w.apply(reservation("r", 0, 60, gang(1, 60), "queue: top.x"))
		refusal := w.refusal(reservation("s", 0, 60, gang(1, 60), "queue: top.y"))
		assert.Contains(t, refusal, "stopped by the "+want[0])
		assert.Contains(t, refusal, want[1])
	}
}

func TestABookingNeverEatsAGuarantee(t *testing.T) {
	w := twoByTwo(t, queue("x", "guarantee: {cpu: 4}, clusters: {a: {guarantee: {cpu: 4}}}"), queue("y", "guarantee: {cpu: 2}"))
	assert.Contains(t, w.refusal(reservation("r", 0, 10, gang(2, 10))), "stopped by what other queues are guaranteed")
	w.apply(reservation("r", 0, 10, gang(1, 10)))
	assert.Equal(t, "Booked b:0-10", strings.Replace(w.slots("r"), "Active", "Booked", 1))
	assert.Contains(t, w.refusal(reservation("s", 0, 10, gang(2, 10), "queue: y")), "stopped by what other queues are guaranteed")
	w.apply(reservation("s", 0, 10, gang(1, 10), "queue: y"), reservation("t", 0, 10, gang(2, 10), "queue: x"))
}

func TestUpdatingIsAtomicAndRepeatingChangesNothing(t *testing.T) {
	w, doc := twoByTwo(t), reservation("r", 10, 20, gang(4, 10), "maxClusters: 2")
	w.apply(doc)
	w.pass(time.Minute)
	assert.Equal(t, "Unchanged", w.change(new(logv1.Command), doc))
	w.refusal(reservation("r", 10, 20, gang(5, 10), "maxClusters: 2"))
	assert.Equal(t, "Booked a:10-20 b:10-20", w.slots("r"))
	assert.Equal(t, "Updated", w.change(new(logv1.Command), reservation("r", 15, 25, gang(4, 10), "maxClusters: 2")))
	assert.Equal(t, "Booked a:15-25 b:15-25", w.slots("r"), "its own room is not in its way, and times count from the first apply")
	w.pass(24 * time.Minute)
	assert.Equal(t, "Created", w.change(rerun(""), doc))
	assert.Equal(t, "Booked a:35-45 b:35-45", w.slots("r"))
}

// These are items 8, 9 and 15 of YARN's defects.
func TestEveryOccurrenceIsBookedUntilTheLastHasEnded(t *testing.T) {
	const week = 7 * 24 * 60
	w := newWorld(t, cluster("a", 1, "cpu: 2"))
	w.apply(reservation("weekly", 0, 10, gang(1, 10), "period: 168h, until: +504h"))
	w.apply(reservation("once", 2*week, 3*week, gang(1, 10)), reservation("odd", 5, 12, gang(1, 1), "period: 7m, until: +20m"))
	assert.Equal(t, fmt.Sprintf("Booked a:%d-%d", 2*week+10, 2*week+20), w.slots("once"))
	assert.Equal(t, "Booked a:10-11 a:17-18 a:24-25", w.slots("odd"))
	for _, want := range []string{"Active", "Active", "Active", "Ended"} {
		assert.Equal(t, want, w.reservation("weekly").GetState().String())
		w.pass(week * time.Minute)
	}
	assert.Nil(t, w.reservation("weekly"), "it is pruned after a week")
	w.apply("kind: Reservation, name: past, arrival: 2001-01-01T00:00:00+02:00, deadline: +1h, stages: [{" + gang(1, 10) + "}]")
	assert.Equal(t, w.now.Unix(), w.reservation("past").GetAllocations()[0].GetStart().GetSeconds())
}

func TestUsageIsListedByQueueAndOwner(t *testing.T) {
	w := twoByTwo(t, queue("top.x"))
	w.as("one").apply(reservation("r", 0, 20, gang(1, 20), "queue: top.x"))
	w.as("two").apply(reservation("s", 10, 30, gang(1, 20), "queue: top.x"), reservation("t", 40, 50, gang(1, 10)))
	usage := func(req *musterv1.ListUsageRequest) (text string) {
		steps, err := w.state.View().Usage(req, w.now)
		for _, step := range steps {
			text += fmt.Sprintf("%d:%s ", (step.GetStart().GetSeconds()-1e9)/60, step.GetResources()["cpu"])
		}
		return fmt.Sprint(text, err)
	}
	assert.Equal(t, "0:2 10:4 20:2 <nil>", usage(&musterv1.ListUsageRequest{Queue: "top"}))
	assert.Equal(t, "10:2 40:2 <nil>", usage(&musterv1.ListUsageRequest{Owner: "two"}))
	assert.Contains(t, usage(&musterv1.ListUsageRequest{Start: timestamppb.New(w.now), End: new(timestamppb.Timestamp)}), "before the start")
}

func TestBadReservations(t *testing.T) {
	stage := gang(1, 10)
	between := func(arrival, deadline string) string {
		return fmt.Sprintf("kind: Reservation, name: r, arrival: %q, deadline: %q, stages: [{%s}]", arrival, deadline, stage)
	}
	for doc, want := range map[string]string{
		reservation("''", 0, 10, stage):                                     "name: is missing",
		reservation("r", 0, 10, stage, "queue: nowhere"):                    "queue: there is no queue",
		reservation("r", 0, 10, stage, "queue: top"):                        "queue: \"top\" has queues below it",
		"kind: Reservation, name: r, deadline: +1h":                         "stages: the reservation has 0 stages",
		reservation("r", 0, 10, strings.Repeat(stage+"}, {", 32)+stage):     "stages: the reservation has 33 stages",
		between("2001-01-01T00:00:00Z", "2001-01-02T00:00:00Z"):             "deadline: 2001-01-02T00:00:00Z has passed",
		between("2001-01-01T00:00:00Z", "+9m"):                              "deadline: the window has 9m0s left",
		reservation("r", 0, 9, stage, "combine: any"):                       "deadline: the window has 9m0s left",
		between("+1h", "+10m"):                                              "is not after the arrival",
		between("+1h", "2002-01-01T00:00:00"):                               "deadline: 2002-01-01T00:00:00 has no UTC offset",
		between("2001-12-01 22:00", "+9000h"):                               "arrival: 2001-12-01 22:00 has no UTC offset",
		between("tomorrow", "+1h"):                                          "arrival: \"tomorrow\" is not a time",
		between("+1h", "2050-01-01T00:00:00Z"):                              "deadline: 2050-01-01T00:00:00Z is past the horizon",
		between("+1h", "9999-01-01T00:00:00Z"):                              "deadline: 9999-01-01T00:00:00Z is out of range",
		reservation("r", 0, 9, stage):                                       "deadline: the window of 9m0s is shorter than the longest stage",
		reservation("r", 0, 19, stage+"}, {"+stage, "combine: order"):       "deadline: the window of 19m0s is shorter than the stages",
		reservation("r", 0, 10, gang(3, 10)):                                "stages[0].gang: 3 pods",
		reservation("r", 0, 10, cpus(3)+", duration: 1m"):                   "stages[0].resources: no node",
		reservation("r", 0, 10, cpus(0)+", duration: 1m"):                   "stages[0].resources: asks for nothing",
		reservation("r", 0, 10, gang(1, 0)):                                 "stages[0].duration: 0m is out of range",
		reservation("r", 0, 10, gang(0, 1)):                                 "stages[0].count: 0 is out of range",
		reservation("r", 0, 10, stage+", gang: 0"):                          "stages[0].gang: 0 is out of range",
		reservation("r", 0, 10, gang(3, 1)+", gang: 2"):                     "stages[0].gang: count 3 is not a multiple of 2",
		reservation("r", 0, 10, stage, "period: -1h"):                       "period: -1h is out of range",
		reservation("r", 0, 10, stage, "period: 610s"):                      "period: 10m10s is not a whole number of minutes",
		reservation("r", 0, 10, stage, "period: 9m"):                        "period: 9m is shorter than the window",
		reservation("r", 0, 10, stage, "until: +1h"):                        "until: ends a reservation that repeats",
		reservation("r", 0, 10, stage, "period: 10m, until: +50010m"):       "until: the reservation would have 5001 occurrences",
		reservation("r", 0, 10, stage, "combine: some"):                     "combine:",
		reservation("r", 0, 10, stage, "prefer: soon"):                      "prefer:",
		reservation("r", 0, 9999, gang(4000, 1)+", gang: 1"):                "stages: it takes more than 1000 waves",
		reservation("r", 0, 60, gang(200, 1)+", gang: 1", "period: 1h"):     "or 160000 in all occurrences",
		job("j", oneCPU, "reservation: other"):                              "reservation: there is no reservation",
		job("j", oneCPU, "reservation: theirs"):                             "reservation: \"theirs\" is one of queue \"top.x\"",
		job("j", oneCPU, "queue: top.x, reservation: theirs, stage: train"): "stage: reservation \"theirs\" has no stage",
		queue("top.x.below"):                                                "those stay in leaves",
	} {
		w := twoByTwo(t, queue("top.x"))
		w.apply(reservation("theirs", 60, 70, stage, "queue: top.x"))
		assert.Contains(t, w.refusal(doc), want)
	}
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"2027-01-05T23:00:00+01:00", "2027-01-05 22:00:00Z", "2027-01-05t22:00z", "2027-01-05 17:00:00 -0500", "2027-01-05T22:00:00.000+00"} {
		r := &musterv1.Reservation{Name: "r", Deadline: text, Stages: []*musterv1.Stage{{Resources: map[string]string{"cpu": "1"}, Duration: "1h"}}}
		require.NoError(t, federation.Check(&musterv1.Document{Kind: &musterv1.Document_Reservation{Reservation: r}}))
		assert.Equal(t, "2027-01-05T22:00:00Z", r.GetDeadline())
	}
}

func TestTheCalendarIsNeverOverbookedAndARefusalChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		w := newWorld(t, d.cluster("a"), d.cluster("b"), d.cluster("c"), queue("y", "maxReserved: {cpu: 12}"))
		n, checker := 0, new(check.Checker)
		book := func(*rapid.T) {
			before := slices.Collect(w.state.View().Records())
			n += d.roll(0, 1)
			if _, err := w.try(new(logv1.Command), d.reservation(w, fmt.Sprint("r", n))); err != nil {
				requireSame(t, before[1:], slices.Collect(w.state.View().Records())[1:])
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"book": book, "book again": book,
			"wait": func(*rapid.T) { w.now = w.now.Add(time.Duration(d.roll(1, 60)) * time.Second) },
			"lose": func(*rapid.T) {
				w.grow(d.cluster(d.pick("a", "b")))
				w.silence("c", time.Duration(d.roll(0, 1))*time.Minute)
			},
			"": func(t *rapid.T) {
				view := w.schedule().View()
				for at := w.now; at.Sub(w.now) < 12*time.Minute; at = at.Add(time.Minute) {
					checker.Bookings(check.State{Clusters: view.Clusters(), Nodes: slices.Collect(view.Nodes("", "")), Reservations: slices.Collect(view.Reservations("", at))}, at)
				}
				require.NoError(t, checker.Err())
				usage, err := view.Usage(&musterv1.ListUsageRequest{Start: timestamppb.New(w.now)}, w.now)
				require.NoError(t, err)
				for _, step := range usage {
					require.Regexp(t, `^(\d|1[012])$`, step.GetResources()["cpu"])
				}
			},
		})
	})
}

func TestNodesThatAreAlikeAreCheckedOnce(t *testing.T) {
	w := newWorld(t, cluster("a", 2000, "cpu: 2"))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	w.apply(reservation("r", 0, 1, "count: 2000, duration: 10s, "+cpus(2), "period: 1m"), queue("other"))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100<<20), "5,000 occurrences on each node would take gigabytes")
}

func TestARefusalForAGapNamesTheArrivalThatWouldDo(t *testing.T) {
	w, stages := newWorld(t, cluster("a", 1, "cpu: 2")), gang(1, 10)+"}, {"+gang(1, 10)
	w.apply(reservation("wall", 10, 20, gang(1, 10)))
	assert.Contains(t, w.refusal(reservation("r", 0, 60, stages, "combine: orderNoGap")),
		"a gap between its stages, since capacity is booked; the earliest that it would fit is 2001-09-09T02:06:40Z, with that as its arrival")
	w.apply(reservation("r", 20, 60, stages, "combine: orderNoGap"))
}

func TestALongStatusStillListsTheNextOccurrence(t *testing.T) {
	w := twoByTwo(t)
	w.apply(reservation("r", 0, 1, strings.Repeat(gang(1, 1)+"}, {", 3)+gang(1, 1), "period: 1m, maxClusters: 2"))
	w.pass(4000 * time.Minute)
	assert.Contains(t, w.slots("r"), " a:4000-4001")
}
