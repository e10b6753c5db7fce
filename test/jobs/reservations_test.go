package jobs

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestTheExamplesOfReservations(t *testing.T) {
	u := harness.NewDev(t, "--fleet", harness.Write(t, "fleet.yaml", `
- &east {kind: Cluster, name: east, backend: simulated, nodes: [{count: 3, resources: {cpu: 64, nvidia.com/gpu: 8}}]}
- {<<: *east, name: west}
- {kind: Queue, name: research}`))
	blocks := harness.Examples("docs/reservations.md")
	require.Len(t, blocks, 3)
	require.Regexp(t, `^reservation paper created: \S+ to \S+ in east, west\njob final-run created\n$`, u.Apply(blocks[0]))
	require.Contains(t, u.Apply(blocks[1]), "-01-05T21:00:00Z to ")
	u.Apply(blocks[2])
	u.Must("wait", "final-run", "prepare")
	require.Equal(t, map[string]int{"east": 3, "west": 1}, u.Where("final-run"))
	require.Equal(t, "Reserved", u.Status("train").GetReason())
	require.GreaterOrEqual(t, len(u.Reservation("nightly").GetAllocations()), 55)

	require.Regexp(t, `(?s)paper +research +Active .*TIMELINE.*\npaper +\|█+·+\|\n`, u.Must("get", "reservations", "-o", "wide"))
	require.Contains(t, u.Must("get", "usage", "-q", "research"), "nvidia.com/gpu=16")
	requireUsageIsTheSameInPages(t, u)
	require.Regexp(t, `^(reservation \w+ unchanged.*\n){3}$`, u.Must("apply", "-f", harness.Write(t, "all.yaml", u.Must("get", "reservations", "-o", "yaml"))))
	u.Must("delete", "reservation", "pipeline")
	u.Must("wait", "train")
}

func requireUsageIsTheSameInPages(t *testing.T, u harness.User) {
	t.Helper()
	api := u.Connect(u.Config())
	whole, err := api.ListUsage(t.Context(), new(musterv1.ListUsageRequest))
	require.NoError(t, err)
	require.Greater(t, len(whole.GetItems()), 50)
	request, paged := &musterv1.ListUsageRequest{PageSize: 7}, new(musterv1.ListUsageResponse)
	for {
		page, err := api.ListUsage(t.Context(), request)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.GetItems()), 7)
		paged.Items = append(paged.Items, page.GetItems()...)
		request.PageToken = page.GetNextPageToken()
		if request.GetPageToken() == "" {
			break
		}
	}
	require.Equal(t, whole.String(), paged.String())
}

func TestASlotIsHonouredAlthoughTheLeaderDiesJustBeforeIt(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	r.Site.Agent("east", t.TempDir()).Ready()
	r.Apply("{kind: Job, name: borrower, gracePeriod: 1s, podSets: [{count: 99, minCount: 1, resources: {cpu: 1}, command: [sleep, 600]}]}")
	r.Await("borrower", musterv1.JobStatus_Running)
	leader, slot := r.ByRole()[0], r.Book("booked", "default", 1)
	harness.Eventually(t, "the borrower is told to go", func() bool { return r.Status("borrower").GetAttempts()[0].GetReason() == "Preempted" })
	leader.Stop(syscall.SIGKILL)
	attempts := r.Await("booked", musterv1.JobStatus_Succeeded).GetAttempts()
	require.Len(t, attempts, 1)
	require.False(t, attempts[0].GetPlacedAt().AsTime().Before(slot))
	require.Equal(t, musterv1.ReservationStatus_Active, r.Reservation("booked").GetState())
	r.Must("delete", "job", "borrower", "--force") // its pods would outlive the agent
}
