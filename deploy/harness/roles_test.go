package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

// as returns the holder of a new token.
func (u user) as(name string, flags ...string) user {
	other, cfg := user{u.t, u.t.TempDir()}, u.config()
	cfg.Token = strings.TrimSuffix(u.must(append([]string{"token", "create", name}, flags...)...), "\n")
	require.NoError(u.t, cfg.Save(filepath.Join(other.dir, client.FileName)))
	return other
}

// A probe is a call that does no harm, and the least role that may make it.
type probe struct{ role, route, body string }

var probes = map[protoreflect.Name]probe{
	"ListJobs":         {"viewer", "GET /v1/jobs", "{}"},
	"ListQueues":       {"viewer", "GET /v1/queues", "{}"},
	"ListClusters":     {"viewer", "GET /v1/clusters", "{}"},
	"ListNodes":        {"viewer", "GET /v1/nodes", "{}"},
	"ListReservations": {"viewer", "GET /v1/reservations", "{}"},
	"ListUsage":        {"viewer", "GET /v1/usage", "{}"},
	"ListBrokers":      {"viewer", "GET /v1/brokers", "{}"},
	"Watch":            {"viewer", "GET /v1/watch", "{}"},
	"WaitJobs":         {"viewer", "POST /v1/wait", "{}"},
	"Logs":             {"viewer", "GET /v1/jobs/none/logs", `{"job": "none"}`},
	"Explain":          {"viewer", "GET /v1/jobs/none/explanation", `{"job": "none"}`},
	"SignIn":           {"viewer", "POST /v1/signin", "{}"},
	"Plan":             {"submitter", "POST /v1/plan", "{}"},
	"Apply":            {"submitter", "POST /v1/apply", "{}"},
	"Delete":           {"submitter", "DELETE /v1/jobs/none", `{"job": "none"}`},
	"CancelJobs":       {"submitter", "POST /v1/cancel", `{"selector": {"queue": "default"}}`},
	"Cordon":           {"admin", "POST /v1/cordon", `{"cluster": "none"}`},
	"Backup":           {"admin", "GET /v1/backup", "{}"},
	"Resume":           {"admin", "POST /v1/resume", "{}"},
	"CreateToken":      {"admin", "POST /v1/tokens", "{}"},
	"RevokeToken":      {"admin", "DELETE /v1/tokens/none", `{"name": "none"}`},
	"ListTokens":       {"admin", "GET /v1/tokens", "{}"},
	"Join":             {"admin", "POST /v1/clusters/none/join", "{}"},
}

// overJSON returns the status, and the response's first line.
func (p probe) request(t testing.TB, address, token string) *http.Request {
	method, path, _ := strings.Cut(p.route, " ")
	request, err := http.NewRequest(method, "http://"+address+path, strings.NewReader(p.body))
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request
}

func (p probe) overJSON(t testing.TB, address, token string) (int, string) {
	request := p.request(t, address, token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	if request.URL.Path == "/v1/watch" {
		return response.StatusCode, ""
	}
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func (p probe) overGRPC(t *testing.T, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, token string) codes.Code {
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token))
	defer cancel()
	request := dynamicpb.NewMessage(method.Input())
	require.NoError(t, protojson.Unmarshal([]byte(p.body), request))
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/muster.v1.Admin/"+string(method.Name()))
	require.NoError(t, err)
	_ = stream.SendMsg(request) // RecvMsg has the error
	return status.Code(stream.RecvMsg(dynamicpb.NewMessage(method.Output())))
}

func TestEveryRoleAgainstEveryCall(t *testing.T) {
	t.Parallel()
	r, roles := newTrio(t), []string{"viewer", "submitter", "admin"}
	tokens := map[string]string{
		"none": "", "wrong": "muster_wrong",
		"expired": r.as("expired", "--role", "admin", "--ttl", "1ms").config().Token, "revoked": r.as("revoked", "--role", "admin").config().Token,
	}
	r.must("token", "revoke", "revoked")
	for _, role := range roles {
		tokens[role] = r.as("a-"+role, "--role", role).config().Token
	}
	methods := musterv1.File_musterv1_admin_proto.Services().Get(0).Methods()
	require.Len(t, probes, methods.Len())
	for _, seat := range r.byRole()[:2] {
		conn, err := grpc.NewClient(seat.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		require.NoError(t, err)
		defer conn.Close()
		for name, p := range probes {
			for who, token := range tokens {
				var wantCodes []codes.Code
				var wantStatuses []int
				switch rank := slices.Index(roles, who); {
				case rank < 0:
					wantCodes, wantStatuses = []codes.Code{codes.Unauthenticated}, []int{http.StatusUnauthorized}
				case rank < slices.Index(roles, p.role):
					wantCodes, wantStatuses = []codes.Code{codes.PermissionDenied}, []int{http.StatusForbidden}
				default:
					wantCodes = []codes.Code{codes.OK, codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition}
					wantStatuses = []int{http.StatusOK, http.StatusNotFound, http.StatusBadRequest}
				}
				require.Contains(t, wantCodes, p.overGRPC(t, conn, methods.ByName(name), token), "%s by %s", name, who)
				code, body := p.overJSON(t, seat.address, token)
				require.Contains(t, wantStatuses, code, "%s by %s: %s", p.route, who, body)
				require.NotContains(t, body, `"Not Found"`, "there is no route %s", p.route)
			}
		}
	}
}

func TestAMisspeltQueryParameterIsRefused(t *testing.T) {
	cfg := newDev(t).config()
	for query, want := range map[string]int{
		"selector.queue=default&page_size=1&selector.labels[a.b]=c": http.StatusOK,
		"queue=default": http.StatusBadRequest, "selector.qeue=default": http.StatusBadRequest, "pageSize.x=1": http.StatusBadRequest,
	} {
		code, body := probe{route: "GET /v1/jobs?" + query}.overJSON(t, cfg.Address, cfg.Token)
		require.Equal(t, want, code, "%s: %s", query, body)
	}
}

func TestASubmitterUsesItsQueuesAndChangesOnlyItsOwn(t *testing.T) {
	admin := newDev(t)
	admin.apply("{kind: Queue, name: team.x}", "{kind: Queue, name: teammate}")
	one, two := admin.as("one", "--role", "submitter", "--queue", "team"), admin.as("two", "--role", "submitter")
	const booking = "{kind: Reservation, name: r, queue: team.x, deadline: +1h, stages: [{resources: {cpu: 1}, duration: 1m}]}"
	one.apply(booking, "{kind: Job, name: j, queue: team.x, podSets: [{command: [sh, -c, 'echo hush; sleep 600'], env: {KEY: hush}}]}",
		"{kind: Job, name: bad, queue: team.x, podSets: [{command: [hush]}]}")
	two.apply(script("j", 1, "sleep 600", "queue: team.x"))
	id := one.await("j", musterv1.JobStatus_Running).GetId()
	one.await("bad", musterv1.JobStatus_Failed)

	one.refused(1, `may not use queue "teammate"`, "apply", "-f", write(t, "job.yaml", script("k", 1, "true", "queue: teammate")))
	one.refused(1, "only an admin", "apply", "-f", write(t, "queue.yaml", "{kind: Queue, name: team.y}"))
	one.refused(1, "only an admin", "delete", "queue", "team.x", "--force")
	for _, args := range [][]string{{"cancel", id}, {"delete", "job", id, "--force"}, {"logs", id}, {"delete", "reservation", "r"}, {"apply", "-f", write(t, "r.yaml", booking)}} {
		two.refused(1, "belongs to one", args...)
	}
	require.Equal(t, "job j cancelled\n", two.must("cancel", "-q", "team"))
	require.Equal(t, musterv1.JobStatus_Running, one.status("j").GetState())

	for _, other := range []user{two, admin.as("three", "--role", "viewer")} {
		seen := other.try("wait", one.status("bad").GetId())
		require.NotContains(t, other.must("get", "jobs", "-o", "json")+seen.stdout+seen.stderr, "hush")
	}
	for _, insider := range []user{one, admin} {
		require.Contains(t, insider.must("get", "job", id, "-o", "json"), `"KEY": "hush"`)
		eventually(t, "it has written", func() bool { return insider.must("logs", id) == "hush\n" })
	}
}

func TestRevokingEndsOpenCallsAndReplacesTheAdminsToken(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	dev := u.dev("--log-format", "json")
	viewer := u.as("viewer", "--role", "viewer")
	watch := start(t, viewer.command("get", "jobs", "--watch"))
	watch.says("NAME")
	u.refused(1, `there is a token "viewer"`, "token", "create", "viewer", "--role", "admin")
	u.refused(1, "is not a role", "token", "create", "other", "--role", "root")
	u.must("token", "revoke", "viewer")
	watch.says("revoked")
	dev.says(`"msg":"audit","who":"admin","call":"RevokeToken","what":".*viewer.*","result":"OK"`)

	leaked := u.config()
	u.must("token", "revoke", "admin")
	eventually(t, "there is a new one", func() bool { return u.config() != leaked })
	require.NoError(t, leaked.Save(filepath.Join(viewer.dir, client.FileName)))
	viewer.refused(1, "revoked", "get", "jobs")
	require.NoError(t, os.Remove(filepath.Join(u.dir, client.FileName)))
	eventually(t, "it is written again", func() bool { return u.try("get", "tokens").code == 0 })
}

func TestJoinLeavesDevsOwnAgentInTouch(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	dev := u.dev()
	u.must("join", "east", "--out", "-")
	require.Equal(t, "hi\n", u.must("run", "--cpu", "3", "--", "echo", "hi")) // only east has room
	dev.stop(syscall.SIGTERM)
	u.dev()
}

func TestALargeRequestIsRefusedForGood(t *testing.T) {
	admin := newDev(t)
	var jobs []string
	for i := range 50 {
		jobs = append(jobs, script(fmt.Sprint("j", i), 1, strings.Repeat("x", 100_000)))
	}
	admin.as("viewer", "--role", "viewer").refused(1, "has the role viewer", "apply", "-f", write(t, "jobs.yaml", strings.Join(jobs, "\n---\n")))

	api, err := client.New(admin.config())
	require.NoError(t, err)
	defer api.Close()
	_, err = api.ListQueues(t.Context(), &musterv1.ListRequest{Name: strings.Repeat("x", 4<<20)})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.ErrorContains(t, err, "limit of 4 MiB")
}

func TestJSONCallersAreToldToTryAgainWhenTheLeaderStops(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	dev := u.dev("--max-watchers", "1")
	u.apply("{kind: Job, name: j, podSets: [{resources: {cpu: 99}, command: [x]}]}")
	cfg, statuses := u.config(), make(chan int, 2)
	for range 2 {
		request := probes["WaitJobs"].request(t, cfg.Address, cfg.Token)
		go func() {
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				statuses <- 0
				return
			}
			defer response.Body.Close()
			statuses <- response.StatusCode
		}()
	}
	require.Equal(t, http.StatusTooManyRequests, <-statuses) // so the other waits
	dev.stop(syscall.SIGTERM)
	require.Equal(t, http.StatusServiceUnavailable, <-statuses)
}

func TestAnotherUsersPodCanOpenItsOutput(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run pods as another user")
	}
	u := newDev(t)
	join, fleet := write(t, "join.json", u.must("join", "south", "--out", "-")), write(t, "fleet.yaml", "{kind: Cluster, name: south, nodes: [{resources: {cpu: 16}}]}")
	start(t, u.command("agent", "--join", join, "--fleet", fleet, "--data", t.TempDir())).ready()
	require.Equal(t, "nobody\n", u.must("run", "--cpu", "16", "--", "sh", "-c", "id -un >/dev/stdout"))
}

func TestACallThatIsGivenUpCountsAsCanceled(t *testing.T) {
	u := newDev(t)
	watch := start(t, u.command("get", "jobs", "--watch"))
	watch.says("NAME")
	watch.stop(syscall.SIGKILL)
	cfg := u.config()
	eventually(t, "it is counted", func() bool {
		_, metrics := probe{route: "GET /metrics"}.overJSON(t, cfg.Address, cfg.Token)
		return strings.Contains(metrics, `call="Watch",code="Canceled"`)
	})
}
