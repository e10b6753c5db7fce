package broker

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

const year = 365 * 24 * time.Hour

// leader returns the server that leads, and its name.
func (r *rig) leader(api musterv1.AdminClient, servers []*server) (leader *server, name string) {
	r.eventually("a broker leads", func() bool {
		for _, b := range r.brokers(api) {
			for _, s := range servers {
				if b.GetStatus().GetRole() == musterv1.BrokerStatus_Leader && s.address == b.GetAddress() {
					leader, name = s, b.GetName()
				}
			}
		}
		return leader != nil
	})
	return leader, name
}

func TestALeaderWhoseClockJumpsStampsNothingAndPassesTheLeadOn(t *testing.T) {
	for direction, jump := range map[string]time.Duration{"ahead of": year, "behind": -year} {
		t.Run(direction, func(t *testing.T) {
			r := newRig(t, 3)
			servers := []*server{r.start(t.TempDir(), 0), r.start(t.TempDir(), 0), r.start(t.TempDir(), 0)}
			api := r.connect(servers[0].admin())
			r.awaitLevel(api, 3, federation.SupportedLevel)
			leader, name := r.leader(api, servers)

			leader.ahead.Store(int64(jump))
			submit(t, api, "during")
			r.eventually("the others say what is wrong with it", func() bool {
				list, _ := api.ListBrokers(t.Context(), &musterv1.ListRequest{Name: name})
				return strings.Contains(list.String(), direction+" the other brokers")
			})
			successor, _ := r.leader(api, servers)
			require.NotSame(t, leader, successor)
			r.eventually("it says so itself", func() bool { return strings.Contains(leader.logged(), "this broker's clock is wrong") })

			leader.ahead.Store(0)
			r.eventually("it says that its clock is right", func() bool { return strings.Contains(leader.logged(), "agrees with the others' again") })
			successor.stop()
			submit(t, api, "after")
			jobs, err := api.ListJobs(t.Context(), new(musterv1.ListJobsRequest))
			require.NoError(t, err)
			require.Len(t, jobs.GetItems(), 2)
			for _, job := range jobs.GetItems() {
				require.WithinDuration(t, time.Now(), job.GetStatus().GetSubmittedAt().AsTime(), 24*time.Hour)
			}
		})
	}
}

func TestOfTwoBrokersThatAreUpTheOneWithTheRightClockLeads(t *testing.T) {
	r := newRig(t, 3)
	servers := []*server{r.start(t.TempDir(), 0), r.start(t.TempDir(), 0), r.start(t.TempDir(), 0)}
	api := r.connect(servers[0].admin())
	r.awaitLevel(api, 3, federation.SupportedLevel)
	servers[2].stop()
	leader, _ := r.leader(api, servers[:2])

	leader.ahead.Store(int64(year))
	submit(t, api, "job")
	jobs, err := api.ListJobs(t.Context(), new(musterv1.ListJobsRequest))
	require.NoError(t, err)
	require.WithinDuration(t, time.Now(), jobs.GetItems()[0].GetStatus().GetSubmittedAt().AsTime(), 24*time.Hour)
}

func TestABrokerThatIsAloneSaysWhenItsClockHasLeftTheLogAhead(t *testing.T) {
	r := newRig(t, 1)
	s := r.start(t.TempDir(), 0)
	api := r.connect(s.admin())
	s.ahead.Store(int64(year))
	submit(t, api, "job")
	s.ahead.Store(0)
	r.eventually("it says so", func() bool { return strings.Contains(s.logged(), "the log was written by a clock that was ahead") })
}

func TestABrokerThatHasRestartedLeadsBesideOneThatKnowsItsClockIsBehind(t *testing.T) {
	r := newRig(t, 3)
	servers := []*server{r.start(t.TempDir(), 0), r.start(t.TempDir(), 0), r.start(t.TempDir(), 0)}
	api := r.connect(servers[0].admin())
	r.awaitLevel(api, 3, federation.SupportedLevel)
	slow := servers[1]
	slow.ahead.Store(int64(-time.Minute))
	r.eventually("it knows", func() bool { return strings.Contains(slow.logged(), "behind the other brokers") })
	servers[2].stop()
	servers[0].stop()

	// This one now knows only its own clock and the slow one.
	restarted := r.start(servers[0].dir, 0)
	restarted.admin()
	submit(t, api, "job")
	leader, _ := r.leader(api, []*server{restarted, slow})
	require.Same(t, restarted, leader)
}
