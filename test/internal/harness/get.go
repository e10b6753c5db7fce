package harness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Get decodes what `muster get` prints for the arguments.
func (u User) Get(into proto.Message, args ...string) {
	u.T.Helper()
	u.Decode(u.Must(append([]string{"get", "-o", "json"}, args...)...), into)
}

// Decode reads JSON that a command has printed.
func (u User) Decode(text string, into proto.Message) {
	u.T.Helper()
	require.NoError(u.T, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(text), into))
}

// Jobs lists all jobs.
func (u User) Jobs() []*musterv1.Job {
	u.T.Helper()
	list := new(musterv1.ListJobsResponse)
	u.Get(list, "jobs")
	return list.GetItems()
}

// Status returns the status of the job that has a name or an id.
func (u User) Status(name string) *musterv1.JobStatus {
	u.T.Helper()
	job := new(musterv1.Job)
	u.Get(job, "job", name)
	return job.GetStatus()
}

// Await waits until a job is in a state. It fails at once if the job finishes in another.
func (u User) Await(name string, state musterv1.JobStatus_State) (status *musterv1.JobStatus) {
	u.T.Helper()
	Eventually(u.T, fmt.Sprint("job ", name, " is ", state), func() bool {
		status = u.Status(name)
		require.True(u.T, status.GetState() == state || !status.GetState().Finished(), "job %s: %v", name, status)
		return status.GetState() == state
	})
	return status
}

// Where counts a job's pods by cluster.
func (u User) Where(name string) map[string]int {
	u.T.Helper()
	pods := map[string]int{}
	for _, pod := range u.Status(name).GetPods() {
		pods[pod.GetCluster()]++
	}
	return pods
}

// Brokers lists all brokers.
func (u User) Brokers() []*musterv1.Broker {
	u.T.Helper()
	list := new(musterv1.ListBrokersResponse)
	u.Get(list, "brokers")
	return list.GetItems()
}

// Leader returns the broker that leads.
func (u User) Leader() *musterv1.Broker {
	u.T.Helper()
	brokers := u.Brokers()
	i := slices.IndexFunc(brokers, func(b *musterv1.Broker) bool { return b.GetStatus().GetRole() == musterv1.BrokerStatus_Leader })
	require.NotEqual(u.T, -1, i, "no broker leads: %v", brokers)
	return brokers[i]
}

// AwaitVoters waits until there are n brokers, of which one leads and the others follow.
func (u User) AwaitVoters(n int) {
	u.T.Helper()
	Eventually(u.T, fmt.Sprint("there are ", n, " brokers, and all vote"), func() bool {
		out := u.Try("get", "brokers").Stdout
		return strings.Count(out, "Leader") == 1 && strings.Count(out, "Follower") == n-1 && strings.Count(out, "\n") == n+1
	})
}

// AwaitCluster waits until a cluster is in a state.
func (u User) AwaitCluster(name string, state musterv1.ClusterStatus_State) {
	u.T.Helper()
	Eventually(u.T, fmt.Sprint("cluster ", name, " is ", state), func() bool {
		return strings.Contains(u.Must("get", "cluster", name), state.String())
	})
}
