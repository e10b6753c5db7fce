package harness

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

var lastPort atomic.Int32

// freePort returns one that stays free while its server restarts, since the system hands out none so low.
func freePort(t testing.TB) int { return freePorts(t, 1) }

// freePorts returns the first of so many in a row.
func freePorts(t testing.TB, n int) int {
	for range 1000 {
		first, free := 10_000+(os.Getpid()*100+int(lastPort.Add(int32(n)))-n)%20_000, 0
		for port := first; port < first+n; port++ {
			if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
				require.NoError(t, listener.Close())
				free++
			}
		}
		if free == n {
			return first
		}
	}
	require.FailNow(t, "no port is free")
	return 0
}

func (u user) config() (cfg client.Config) {
	require.NoError(u.t, yaml.Unmarshal([]byte(read(filepath.Join(u.dir, client.FileName))), &cfg))
	return cfg
}

func (u user) connect(cfg client.Config) musterv1.AdminClient {
	api, err := client.New(cfg)
	require.NoError(u.t, err)
	u.t.Cleanup(func() { _ = api.Close() })
	return api
}

func (u user) brokers() []*musterv1.Broker {
	list := new(musterv1.ListBrokersResponse)
	u.get(list, "brokers")
	return list.GetItems()
}

func (u user) leader() *musterv1.Broker {
	brokers := u.brokers()
	return brokers[slices.IndexFunc(brokers, func(b *musterv1.Broker) bool { return b.GetStatus().GetRole() == musterv1.BrokerStatus_Leader })]
}

func (u user) awaitVoters(n int) {
	u.t.Helper()
	eventually(u.t, fmt.Sprint("there are ", n, " brokers, and all vote"), func() bool {
		out := u.try("get", "brokers").stdout
		return strings.Count(out, "Leader") == 1 && strings.Count(out, "Follower") == n-1 && strings.Count(out, "\n") == n+1
	})
}

func (u user) awaitCluster(name string, state musterv1.ClusterStatus_State) {
	u.t.Helper()
	eventually(u.t, fmt.Sprint("cluster ", name, " is ", state), func() bool { return strings.Contains(u.must("get", "cluster", name), state.String()) })
}

func setPriority(ctx context.Context, api musterv1.AdminClient, queue string, priority int32) error {
	doc := &musterv1.Document{Kind: &musterv1.Document_Queue{Queue: &musterv1.Queue{Name: queue, Priority: priority}}}
	_, err := api.Apply(ctx, &musterv1.ApplyRequest{Documents: []*musterv1.Document{doc}})
	return err
}

// A trio is three brokers on a site, and their admin.
type trio struct {
	user
	site   site
	secret string
	seats  []*seat
	flags  []string
}

// A seat is a broker's address and directory, and its latest process.
type seat struct {
	*daemon
	address, dir string
}

func newTrio(t testing.TB, flags ...string) *trio {
	r := &trio{user: user{t, t.TempDir()}, site: newSite(t), secret: filepath.Join(t.TempDir(), "secret"), flags: flags}
	for range 3 {
		r.seats = append(r.seats, r.newSeat())
	}
	for _, s := range r.seats {
		s.ready()
	}
	require.NoError(t, user{t, r.seats[0].dir}.config().Save(filepath.Join(r.dir, client.FileName)))
	return r
}

func (r *trio) newSeat() *seat {
	s := &seat{address: fmt.Sprint("127.0.0.1:", freePort(r.t)), dir: r.t.TempDir()}
	r.fill(s)
	return s
}

func (r *trio) fill(s *seat, flags ...string) *daemon {
	s.daemon = r.site.broker(user{r.t, s.dir}, slices.Concat(r.flags, flags, []string{"--listen", s.address, "--brokers", "3", "--secret-file", r.secret})...)
	return s.daemon
}

// byRole returns the leader, and then the others.
func (r *trio) byRole() []*seat {
	address := r.leader().GetAddress()
	i := slices.IndexFunc(r.seats, func(s *seat) bool { return s.address == address })
	return slices.Concat(r.seats[i:], r.seats[:i])
}

// bystander starts a job, and returns a function that requires that it has run on undisturbed.
func (r *trio) bystander() (undisturbed func()) {
	r.site.agent("east", r.t.TempDir()).ready()
	gate := newGate(r.t)
	r.apply(script("bystander", 1, gate.wait()))
	r.await("bystander", musterv1.JobStatus_Running)
	return func() {
		gate.open()
		require.EqualValues(r.t, 1, r.await("bystander", musterv1.JobStatus_Succeeded).GetAttempt())
	}
}

func TestAnyBrokerShowsWhatAnotherAcknowledged(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	var apis []musterv1.AdminClient
	for _, s := range r.seats {
		apis = append(apis, r.connect(client.Config{Address: s.address, Token: r.config().Token}))
	}
	for i := range int32(60) {
		require.NoError(t, setPriority(t.Context(), apis[i%3], "q", i))
		queues, err := apis[(i+1)%3].ListQueues(t.Context(), &musterv1.ListRequest{Name: "q"})
		require.NoError(t, err)
		require.Equal(t, i, queues.GetItems()[0].GetPriority())
	}
	eventually(t, "the feature level has risen", func() bool { return r.leader().GetStatus().GetLevel() == 1 })
}

func TestARequestTakesEffectOnceAcrossLeaders(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	api, ctx := r.connect(r.config()), metadata.AppendToOutgoingContext(t.Context(), client.KeyHeader, "once")
	job := &musterv1.Job{PodSets: []*musterv1.PodSet{{Command: []string{"true"}}}}
	request := &musterv1.ApplyRequest{Documents: []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}}
	first, err := api.Apply(ctx, request)
	require.NoError(t, err)
	r.byRole()[0].stop(syscall.SIGKILL)
	second, err := api.Apply(ctx, request)
	require.NoError(t, err)
	require.Equal(t, first.String(), second.String())
	require.Len(t, r.jobs(), 1)
}

func TestBrokersAreAddedRemovedAndReplacedWhileServing(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	undisturbed := r.bystander()
	r.seats = append(r.seats, r.newSeat())
	r.awaitVoters(4)

	removed := r.byRole()[0]
	api, ctx := r.connect(r.config()), metadata.AppendToOutgoingContext(t.Context(), client.KeyHeader, "once")
	for range 2 {
		_, err := api.Delete(ctx, &musterv1.DeleteRequest{Kind: &musterv1.DeleteRequest_Broker{Broker: removed.address}})
		require.NoError(t, err)
	}
	r.refused(1, "there is no broker", "delete", "broker", removed.address)
	removed.says("it was removed")
	r.awaitVoters(3)

	emptied, old := r.byRole()[0], r.leader().GetName()
	emptied.stop(syscall.SIGKILL)
	emptied.dir = t.TempDir()
	r.fill(emptied).ready()
	r.awaitVoters(3)
	require.NotContains(t, r.must("get", "brokers"), old)
	undisturbed()
}

func TestWithoutAQuorumWritesFailAndPodsCarryOn(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	undisturbed, seats := r.bystander(), r.byRole()
	seats[1].stop(syscall.SIGKILL)
	eventually(t, "it shows", func() bool { return strings.Contains(r.must("get", "brokers"), "Unreachable") })
	r.refused(1, "which is no quorum", "delete", "broker", seats[2].address)

	seats[2].stop(syscall.SIGKILL)
	eventually(t, "the leader has stepped down", func() bool {
		request, _ := http.NewRequest(http.MethodGet, "http://"+seats[0].address, nil)
		request.Header.Set("Authorization", "Bearer "+r.config().Token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.Header.Get(client.UntakenHeader) != ""
	})
	r.refused(1, "there is no quorum, so no broker leads; 2 of the 3 must be up and reach each other. Running pods carry on\n", "cordon", "east")
	r.fill(seats[1]).ready()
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
	u, broker, server := user{t, t.TempDir()}, new(fickle), grpc.NewServer()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	musterv1.RegisterAdminServer(server, broker)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	require.NoError(t, client.Config{Address: listener.Addr().String()}.Save(filepath.Join(u.dir, client.FileName)))

	said := u.try("run", "--", "true").stderr
	require.Contains(t, said, "go away; the request may or may not have taken effect")
	require.Contains(t, said, "`muster get job "+broker.taken.Load().GetDocuments()[0].GetJob().GetName()+"`")
}

func TestABrokerThatTheLeaderCannotReachIsNotCountedOn(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	seats := r.byRole()
	seats[1].stop(syscall.SIGKILL)
	r.fill(seats[1], "--advertise", fmt.Sprint("127.0.0.1:", freePort(t)))
	eventually(t, "a leader logs it", func() bool { return strings.Contains(read(seats[0].log)+read(seats[2].log), "check its --advertise") })
	require.Contains(t, r.must("get", "brokers"), "Unreachable")
	r.refused(1, "which is no quorum", "delete", "broker", seats[2].address)
	eventually(t, "it is not ready", func() bool {
		response, err := http.Get("http://" + seats[1].address + "/readyz")
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusServiceUnavailable
	})
}

func TestABrokerWithAnotherSecretIsTurnedAway(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	r.secret = write(t, "secret", "not the same as the others'")
	r.newSeat().says("the other brokers have another secret")
	require.Len(t, r.brokers(), 3)

	r.seats[0].stop(syscall.SIGKILL)
	for _, r.secret = range []string{r.secret, r.secret + ".missing"} {
		r.fill(r.seats[0]).says("is not the secret with which this broker has served")
	}
	require.NoFileExists(t, r.secret)
}

func TestAnAgentFollowsTheLeaderAndAReaderOfOutputToo(t *testing.T) {
	t.Parallel()
	r, gate := newTrio(t), newGate(t)
	r.site.agent("east", t.TempDir()).ready()
	r.apply(script("talker", 1, "echo one; "+gate.wait()+"; echo two"))
	logs := start(t, r.command("logs", "-f", "talker"))
	logs.says("one")
	r.byRole()[0].stop(syscall.SIGKILL)
	gate.open()
	eventually(t, "the reader has ended", logs.hasExited)
	require.Equal(t, "one\ntwo\n", read(logs.log))
}

// BenchmarkFailover times from the leader's death until a client has made a write, while a job runs.
func BenchmarkFailover(b *testing.B) {
	r := newTrio(b)
	undisturbed, api := r.bystander(), r.connect(r.config())
	var times []time.Duration
	for b.Loop() {
		leader := r.byRole()[0]
		require.NoError(b, setPriority(b.Context(), api, "q", 0))
		death := time.Now()
		require.NoError(b, leader.cmd.Process.Kill())
		<-leader.exited
		require.NoError(b, setPriority(b.Context(), api, "q", 1))
		times = append(times, time.Since(death))
		r.fill(leader).ready()
		r.awaitVoters(3)
	}
	undisturbed()
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "median-ms")
	b.ReportMetric(float64(times[len(times)-1].Milliseconds()), "max-ms")
}
