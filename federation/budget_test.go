package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bound"
)

// lowered returns settings with some bounds lowered.
func lowered(settings federation.Settings, values map[bound.Bound]int) federation.Settings {
	bound.Attach(&settings, bound.Lower(values, func(bound.Bound) {}))
	return settings
}

// withoutBudget has one of two nodes full, and lets an account waste nothing after its first failed search. It is a second
// past a round that retries.
func withoutBudget(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, cluster("east", 2, "cpu: 4"), queue("other"))
	w.with(lowered(federation.Settings{}, map[bound.Bound]int{bound.RoundWork: 4}))
	w.pass(time.Second)
	return w
}

func TestAJobThatIsPutOffHoldsUpNobodyElseAndIsRetried(t *testing.T) {
	w := withoutBudget(t)
	w.run(job("running", cpus(4)))
	w.apply(job("blocked", "count: 2, "+cpus(4)), job("behind", "count: 2, "+cpus(1)), job("elsewhere", "count: 2, resources: {cpu: 100m}", "queue: other"))
	w.as("someone").submit(job("theirs", "count: 2, resources: {cpu: 200m}"))
	require.Equal(t, names{"elsewhere", "theirs"}, w.all(starting))
	require.Equal(t, "Pending NoFit", w.is("blocked"))
	require.Equal(t, "Pending PutOff", w.is("behind"))
	require.Equal(t, "PutOff", w.explain("behind").GetReason())

	require.Equal(t, w.now.Add(4*time.Second), w.schedule().Next())
	w.pass(4 * time.Second)
	require.Equal(t, "Starting", w.is("behind"))
}

func TestABookedJobThatIsPutOffGetsItsPlaceInARetryAndKeepsIt(t *testing.T) {
	w := withoutBudget(t)
	w.submit(reservation("r", 10, 20, gang(1, 10)), job("large", "count: 2, "+cpus(2), "reservation: r"), job("fits", cpus(2), "reservation: r"))
	require.Equal(t, "Pending NoFit", w.is("large"))
	require.Equal(t, "Pending PutOff", w.is("fits"))
	w.pass(4 * time.Second)
	w.pass(time.Second)
	require.Equal(t, "Pending Reserved", w.is("fits"))
	w.pass(10 * time.Minute)
	require.Equal(t, names{"fits"}, w.all(starting))
}

func TestAShapeThatIsNotCheckedOnTheIdleFleetWaitsLikeAnyOther(t *testing.T) {
	w := newWorld(t, cluster("east", 2, "cpu: 4"))
	w.with(lowered(federation.Settings{}, map[bound.Bound]int{bound.IdleWork: 0}))
	var docs []string
	for i := range 4 {
		docs = append(docs, job(fmt.Sprint("fits", i), fmt.Sprintf("resources: {cpu: %dm}", 100+i)),
			job(fmt.Sprint("large", i), cpus(5+i)), job(fmt.Sprint("unoffered", i), fmt.Sprintf("resources: {fpga: %d}", 1+i)))
	}
	w.submit(docs...)
	require.Equal(t, names{"fits0", "fits1", "fits2", "fits3"}, w.all(starting))
	w.explainAll(w.schedule())
}
