package harness

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// examples returns the YAML of a page, with its dates moved into next year.
func examples(page string) (blocks []string) {
	for _, match := range yamlBlock.FindAllStringSubmatch(read(page), -1) {
		blocks = append(blocks, strings.ReplaceAll(match[1], "2027-", fmt.Sprint(time.Now().Year()+1, "-")))
	}
	return blocks
}

func (u user) reservation(name string) *musterv1.ReservationStatus {
	u.t.Helper()
	r := new(musterv1.Reservation)
	u.get(r, "reservation", name)
	return r.GetStatus()
}

func TestTheExamplesOfReservations(t *testing.T) {
	u := newDev(t, "--fleet", write(t, "fleet.yaml", `
- &east {kind: Cluster, name: east, backend: simulated, nodes: [{count: 3, resources: {cpu: 64, nvidia.com/gpu: 8}}]}
- {<<: *east, name: west}
- {kind: Queue, name: research}`))
	blocks := examples("docs/reservations.md")
	require.Len(t, blocks, 3)
	require.Regexp(t, `^reservation paper created: \S+ to \S+ in east, west\njob final-run created\n$`, u.apply(blocks[0]))
	require.Contains(t, u.apply(blocks[1]), "-01-05T21:00:00Z to ")
	u.apply(blocks[2])
	u.must("wait", "final-run", "prepare")
	require.Equal(t, map[string]int{"east": 3, "west": 1}, u.where("final-run"))
	require.Equal(t, "Reserved", u.status("train").GetReason())
	require.GreaterOrEqual(t, len(u.reservation("nightly").GetAllocations()), 55)

	require.Regexp(t, `(?s)paper +research +Active .*TIMELINE.*\npaper +\|█+·+\|\n`, u.must("get", "reservations", "-o", "wide"))
	require.Contains(t, u.must("get", "usage", "-q", "research"), "nvidia.com/gpu=16")
	require.Regexp(t, `^(reservation \w+ unchanged.*\n){3}$`, u.must("apply", "-f", write(t, "all.yaml", u.must("get", "reservations", "-o", "yaml"))))
	u.must("delete", "reservation", "pipeline")
	u.must("wait", "train")
}

// book applies a reservation and a gang for it, whose slot comes in a few seconds. It returns the slot's start.
func (u user) book(name, queue string, pods int) time.Time {
	u.apply(fmt.Sprintf("{kind: Reservation, name: %s, queue: %s, arrival: +4s, deadline: +5m, maxClusters: 2, stages: [{count: %d, resources: {cpu: 1}, duration: 4m}]}", name, queue, pods),
		script(name, pods, "true", "maxClusters: 2, queue: "+queue, "reservation: "+name))
	return u.reservation(name).GetAllocations()[0].GetStart().AsTime()
}

func TestASlotIsHonouredAlthoughTheLeaderDiesJustBeforeIt(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	r.site.agent("east", t.TempDir()).ready()
	r.apply("{kind: Job, name: borrower, gracePeriod: 1s, podSets: [{count: 99, minCount: 1, resources: {cpu: 1}, command: [sleep, 600]}]}")
	r.await("borrower", musterv1.JobStatus_Running)
	leader, slot := r.byRole()[0], r.book("booked", "default", 1)
	eventually(t, "the borrower is told to go", func() bool { return r.status("borrower").GetAttempts()[0].GetReason() == "Preempted" })
	leader.stop(syscall.SIGKILL)
	attempts := r.await("booked", musterv1.JobStatus_Succeeded).GetAttempts()
	require.Len(t, attempts, 1)
	require.False(t, attempts[0].GetPlacedAt().AsTime().Before(slot))
	require.Equal(t, musterv1.ReservationStatus_Active, r.reservation("booked").GetState())
	r.must("delete", "job", "borrower", "--force") // its pods would outlive the agent
}

// BenchmarkSlot times a gang over two clusters from the start of its slot until it runs.
func BenchmarkSlot(b *testing.B) {
	u := user{b, b.TempDir()}
	u.dev()
	var longest time.Duration
	for i := 0; b.Loop(); i++ {
		u.fillWithBorrowers(2 * time.Second)
		name := fmt.Sprint("booked", i)
		slot := u.book(name, "research", 4)
		longest = max(longest, u.await(name, musterv1.JobStatus_Succeeded).GetAttempts()[0].GetStartedAt().AsTime().Sub(slot))
		require.Len(b, u.where(name), 2)
		u.must("delete", "reservation", name)
	}
	b.ReportMetric(float64(longest.Milliseconds()), "max-ms-past-start")
}
