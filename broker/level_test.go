package broker

import (
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// join sends the heartbeats of a new agent until one is refused or makes it serve, and returns that answer.
func (r *rig) join(cluster *musterv1.Cluster, abilities ability.Set) (ack *busv1.Ack) {
	conn, err := bus.Connect(r.shared.NATS, nil, false, slog.New(slog.DiscardHandler))
	require.NoError(r.t, err)
	defer conn.Close()
	downs, err := conn.Downs(r.t.Context(), cluster.GetName())
	require.NoError(r.t, err)
	r.eventually("the agent is answered", func() bool {
		inventory := &busv1.Inventory{Version: 1, Cluster: cluster}
		conn.SendUp(cluster.GetName(), &busv1.Up{Agent: &logv1.Agent{Id: "agent", Run: 1}, Sent: 1, Inventory: inventory, Abilities: abilities.Message()})
		select {
		case down := <-downs:
			ack = down.Body.GetAck()
		case <-time.After(time.Second):
		}
		return ack.GetRefusal() != "" || ack.GetRole() == busv1.Ack_Serving
	})
	return ack
}

func TestWhatNeedsAHigherLevelIsRefusedUntilEveryBrokerSupportsIt(t *testing.T) {
	r := newRig(t, 3)
	behind, down := r.start(t.TempDir(), 1), r.start(t.TempDir(), 0)
	api := r.connect(r.start(t.TempDir(), 0).admin())
	r.awaitLevel(api, 3, 1)

	// Level 1 would take a process cluster to be in the default network.
	lone := &musterv1.Cluster{Name: "lone", Backend: "process"}
	require.Regexp(t, `needs feature level 2, and the federation is at level 1: broker \w+ at `+behind.address+` supports only level 1`, r.join(lone, ability.HostCommands).GetRefusal())
	gifted := &musterv1.Cluster{Name: "gifted", Backend: "process"}
	const all = ability.HostCommands | ability.Images | ability.DefaultNetwork
	require.Empty(t, r.join(gifted, all).GetRefusal())
	abilities := func(name string) []string {
		list, err := api.ListClusters(t.Context(), &musterv1.ListRequest{Name: name})
		require.NoError(t, err)
		return list.GetItems()[0].GetStatus().GetAbilities()
	}
	require.Equal(t, []string{"HostCommands", "DefaultNetwork"}, abilities("gifted"))

	// A broker that is down may come back as the earlier version, whatever it has said before.
	down.stop()
	r.eventually("the leader misses it", func() bool {
		return slices.ContainsFunc(r.brokers(api), func(b *musterv1.Broker) bool { return b.GetStatus().GetRole() == musterv1.BrokerStatus_Unreachable })
	})
	behind.stop()
	r.start(behind.dir, 0).admin()
	require.Contains(t, r.join(lone, ability.HostCommands).GetRefusal(), down.address+" is not heard")

	r.start(down.dir, 0)
	r.awaitLevel(api, 3, federation.SupportedLevel)
	require.Empty(t, r.join(lone, ability.HostCommands).GetRefusal())
	require.Equal(t, []string{"HostCommands"}, abilities("lone"))
	r.join(gifted, all)
	require.Equal(t, []string{"HostCommands", "Images", "DefaultNetwork"}, abilities("gifted"))
}

func TestAFieldOfALaterVersionIsRefusedRatherThanLogged(t *testing.T) {
	r := newRig(t, 1)
	api := r.connect(r.start(t.TempDir(), 0).admin())
	set := &musterv1.PodSet{Command: []string{"true"}}
	set.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	job := &musterv1.Job{Name: "job", PodSets: []*musterv1.PodSet{set}}
	_, err := api.Apply(t.Context(), &musterv1.ApplyRequest{Documents: []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}})
	require.ErrorContains(t, err, "the message PodSet has something that the leader's version of Muster does not know")
}

func TestABatchJobsSelectorBecomesAModelOnceTheLevelHasRisen(t *testing.T) {
	r := newRig(t, 1)
	behind := r.start(t.TempDir(), 1)
	cfg := behind.admin()
	const file = `{apiVersion: batch/v1, kind: Job, metadata: {name: NAME}, spec: {template: {spec: {restartPolicy: Never,
		nodeSelector: {nvidia.com/gpu.product: Tesla-T4}, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`
	post := func(name string) string {
		request, err := http.NewRequest(http.MethodPost, "http://"+cfg.Address+"/v1/apply", strings.NewReader(strings.Replace(file, "NAME", name, 1)))
		require.NoError(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + cfg.Token}, "Content-Type": {"application/yaml"}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	r.awaitLevel(r.connect(cfg), 1, 1)
	require.Contains(t, post("old"), "Created")

	behind.stop()
	cfg = r.start(behind.dir, 0).admin()
	api := r.connect(cfg)
	r.awaitLevel(api, 1, federation.SupportedLevel)
	require.Contains(t, post("old"), "Unchanged")
	require.Contains(t, post("new"), "Created")
	list, err := api.ListJobs(t.Context(), new(musterv1.ListJobsRequest))
	require.NoError(t, err)
	require.Len(t, list.GetItems()[0].GetPodSets()[0].GetNodeSelector(), 1)
	require.Equal(t, []string{"t4"}, list.GetItems()[1].GetPodSets()[0].GetGpuModels())

	// A client of the first release sends the selector.
	unmapped, err := document.Read("file", strings.NewReader(strings.Replace(file, "NAME", "new", 1)), federation.Check)
	require.NoError(t, err)
	response, err := api.Apply(t.Context(), &musterv1.ApplyRequest{Documents: unmapped.Documents})
	require.NoError(t, err)
	require.Equal(t, musterv1.Applied_Unchanged, response.GetApplied()[0].GetChange())
}
