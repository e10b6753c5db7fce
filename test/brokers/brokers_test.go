package brokers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestAnyBrokerShowsWhatAnotherAcknowledged(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	var apis []musterv1.AdminClient
	for _, s := range r.Replicas {
		apis = append(apis, r.Connect(client.Config{Address: s.Address, Token: r.Config().Token}))
	}
	for i := range int32(60) {
		require.NoError(t, harness.SetPriority(t.Context(), apis[i%3], "q", i))
		queues, err := apis[(i+1)%3].ListQueues(t.Context(), &musterv1.ListRequest{Name: "q"})
		require.NoError(t, err)
		require.Equal(t, i, queues.GetItems()[0].GetPriority())
	}
	harness.Eventually(t, "the feature level has risen", func() bool { return r.Leader().GetStatus().GetLevel() == federation.SupportedLevel })
}

func TestARequestTakesEffectOnceAcrossLeaders(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	api, ctx := r.Connect(r.Config()), metadata.AppendToOutgoingContext(t.Context(), client.KeyHeader, "once")
	job := &musterv1.Job{PodSets: []*musterv1.PodSet{{Command: []string{"true"}}}}
	request := &musterv1.ApplyRequest{Documents: []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}}
	first, err := api.Apply(ctx, request)
	require.NoError(t, err)
	r.ByRole()[0].Stop(syscall.SIGKILL)
	second, err := api.Apply(ctx, request)
	require.NoError(t, err)
	require.Equal(t, first.String(), second.String())
	require.Len(t, r.Jobs(), 1)
}

func TestBrokersAreAddedRemovedAndReplacedWhileServing(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	undisturbed := r.Bystander()
	r.Replicas = append(r.Replicas, r.NewReplica())
	r.AwaitVoters(4)

	removed := r.ByRole()[0]
	api, ctx := r.Connect(r.Config()), metadata.AppendToOutgoingContext(t.Context(), client.KeyHeader, "once")
	for range 2 {
		_, err := api.Delete(ctx, &musterv1.DeleteRequest{Kind: &musterv1.DeleteRequest_Broker{Broker: removed.Address}})
		require.NoError(t, err)
	}
	r.Refused(1, "there is no broker", "delete", "broker", removed.Address)
	removed.Says("it was removed")
	r.AwaitVoters(3)

	emptied, old := r.ByRole()[0], r.Leader().GetName()
	emptied.Stop(syscall.SIGKILL)
	emptied.Dir = t.TempDir()
	r.Start(emptied).Ready()
	r.AwaitVoters(3)
	require.NotContains(t, r.Must("get", "brokers"), old)
	undisturbed()
}

func TestWithoutAQuorumWritesFailAndPodsCarryOn(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	undisturbed, replicas := r.Bystander(), r.ByRole()
	replicas[1].Stop(syscall.SIGKILL)
	harness.Eventually(t, "it shows", func() bool { return strings.Contains(r.Must("get", "brokers"), "Unreachable") })
	r.Refused(1, "which is no quorum", "delete", "broker", replicas[2].Address)

	replicas[2].Stop(syscall.SIGKILL)
	harness.Eventually(t, "the leader has stepped down", func() bool {
		request, _ := http.NewRequest(http.MethodGet, "http://"+replicas[0].Address, nil)
		request.Header.Set("Authorization", "Bearer "+r.Config().Token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.Header.Get(client.UntakenHeader) != ""
	})
	r.Refused(1, "there is no quorum, so no broker leads; 2 of the 3 must be up and reach each other. Running pods carry on\n", "cordon", "east")
	r.Start(replicas[1]).Ready()
	undisturbed()
}

// A fickle broker loses its answer to the first write, and then turns the caller away.
type fickle struct {
	musterv1.UnimplementedAdminServer
	taken atomic.Pointer[musterv1.ApplyRequest]
}

func (f *fickle) Apply(_ context.Context, request *musterv1.ApplyRequest) (*musterv1.ApplyResponse, error) {
	if f.taken.CompareAndSwap(nil, request) {
		return nil, status.Error(codes.Unavailable, "the connection broke")
	}
	return nil, status.Error(codes.Unauthenticated, "go away")
}

func TestARunThatMayHaveBeenTakenSaysSoAndNamesItsJob(t *testing.T) {
	t.Parallel()
	u, broker, server := harness.NewUser(t), new(fickle), grpc.NewServer()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	musterv1.RegisterAdminServer(server, broker)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	require.NoError(t, client.Config{Address: listener.Addr().String()}.Save(filepath.Join(u.Dir, client.FileName)))

	said := u.Try("run", "--", "true").Stderr
	require.Contains(t, said, "go away; the request may or may not have taken effect")
	require.Contains(t, said, "`muster get job "+broker.taken.Load().GetDocuments()[0].GetJob().GetName()+"`")
}

func TestABrokerThatTheLeaderCannotReachIsNotCountedOn(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	replicas := r.ByRole()
	replicas[1].Stop(syscall.SIGKILL)
	r.Start(replicas[1], "--advertise", fmt.Sprint("127.0.0.1:", harness.FreePort(t)))
	harness.Eventually(t, "a leader logs it", func() bool {
		return strings.Contains(harness.Read(replicas[0].Log)+harness.Read(replicas[2].Log), "check its --advertise")
	})
	require.Contains(t, r.Must("get", "brokers"), "Unreachable")
	r.Refused(1, "which is no quorum", "delete", "broker", replicas[2].Address)
	harness.Eventually(t, "it is not ready", func() bool {
		response, err := http.Get("http://" + replicas[1].Address + "/readyz")
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusServiceUnavailable
	})
}

func TestABrokerWithAnotherSecretIsTurnedAway(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	r.SecretFile = harness.Write(t, "secret", "not the same as the others'")
	r.NewReplica().Says("the other brokers have another secret")
	require.Len(t, r.Brokers(), 3)

	r.Replicas[0].Stop(syscall.SIGKILL)
	for _, r.SecretFile = range []string{r.SecretFile, r.SecretFile + ".missing"} {
		r.Start(r.Replicas[0]).Says("is not the secret with which this broker has served")
	}
	require.NoFileExists(t, r.SecretFile)
}

func TestAnAgentFollowsTheLeaderAndAReaderOfOutputToo(t *testing.T) {
	t.Parallel()
	r, gate := harness.NewTrio(t), harness.NewGate(t)
	r.Site.Agent("east", t.TempDir()).Ready()
	r.Apply(harness.Script("talker", 1, "echo one; "+gate.Wait()+"; echo two"))
	logs := harness.Start(t, r.Command("logs", "-f", "talker"))
	logs.Says("one")
	r.ByRole()[0].Stop(syscall.SIGKILL)
	gate.Open()
	harness.Eventually(t, "the reader has ended", logs.HasExited)
	require.Equal(t, "one\ntwo\n", harness.Read(logs.Log))
}
