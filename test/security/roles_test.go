package security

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
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestOnlyTheHealthChecksAreOpen(t *testing.T) {
	t.Parallel()
	u, stranger := harness.NewUser(t), harness.NewUser(t)
	address := u.Dev().Says(`ready at (\S+),`)
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/v1/jobs": http.StatusUnauthorized, "/metrics": http.StatusUnauthorized, "/v1/openapi.json": http.StatusUnauthorized, "/raft/x": http.StatusUnauthorized, "/workdirs/x": http.StatusUnauthorized, "/": http.StatusUnauthorized} {
		response, err := http.Get("http://" + address + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, want, response.StatusCode, path)
	}
	for token, want := range map[string]string{"": "has no token", "wrong": "does not know this token"} {
		require.NoError(t, client.Config{Address: address, Token: token}.Save(filepath.Join(stranger.Dir, client.FileName)))
		stranger.Refused(1, want, "get", "jobs")
	}
}

// A probe is a call that does no harm, and the least role that may make it. A session has no route.
type probe struct{ role, route, body string }

var probes = map[protoreflect.Name]probe{
	"ListJobs":         {"viewer", "GET /v1/jobs", "{}"},
	"ListQueues":       {"viewer", "GET /v1/queues", "{}"},
	"ListClusters":     {"viewer", "GET /v1/clusters", "{}"},
	"ListNodes":        {"viewer", "GET /v1/nodes", "{}"},
	"ListReservations": {"viewer", "GET /v1/reservations", "{}"},
	"ListUsage":        {"viewer", "GET /v1/usage", "{}"},
	"ListBrokers":      {"viewer", "GET /v1/brokers", "{}"},
	"GetReport":        {"viewer", "GET /v1/report?by=day&by=owner", `{"by": ["day", "owner"]}`},
	"Watch":            {"viewer", "GET /v1/watch", "{}"},
	"WaitJobs":         {"viewer", "POST /v1/wait", "{}"},
	"Logs":             {"viewer", "GET /v1/jobs/none/logs", `{"job": "none"}`},
	"Explain":          {"viewer", "GET /v1/jobs/none/explanation", `{"job": "none"}`},
	"SignIn":           {"viewer", "POST /v1/signin", "{}"},
	"Plan":             {"submitter", "POST /v1/plan", "{}"},
	"Apply":            {"submitter", "POST /v1/apply", "{}"},
	"Delete":           {"submitter", "DELETE /v1/jobs/none", `{"job": "none"}`},
	"CancelJobs":       {"submitter", "POST /v1/cancel", `{"selector": {"queue": "default"}}`},
	"GetJob":           {"viewer", "GET /v1/jobs/none", `{"job": "none"}`},
	"UpdateJobs":       {"submitter", "POST /v1/update", `{"selector": {"queue": "default"}, "priority": 1}`},
	"SuspendJobs":      {"submitter", "POST /v1/suspend", `{"selector": {"queue": "default"}}`},
	"UnsuspendJobs":    {"submitter", "POST /v1/unsuspend", `{"selector": {"queue": "default"}}`},
	"RequeueJobs":      {"submitter", "POST /v1/requeue", `{"selector": {"queue": "default"}}`},
	"GetLimits":        {"viewer", "GET /v1/limits", "{}"},
	"PutWorkdir":       {"submitter", "POST /v1/workdirs", "{}"},
	"Exec":             {"submitter", "", `{"open": {"job": "none"}}`},
	"PortForward":      {"submitter", "", `{"open": {"job": "none"}}`},
	"Cordon":           {"admin", "POST /v1/cordon", `{"cluster": "none"}`},
	"Backup":           {"admin", "GET /v1/backup", "{}"},
	"Resume":           {"admin", "POST /v1/resume", "{}"},
	"CreateToken":      {"admin", "POST /v1/tokens", "{}"},
	"RevokeToken":      {"admin", "DELETE /v1/tokens/none", `{"name": "none"}`},
	"ListTokens":       {"admin", "GET /v1/tokens", "{}"},
	"Join":             {"admin", "POST /v1/clusters/none/join", "{}"},
}

// request returns the probe as a call of the JSON API.
func (p probe) request(t testing.TB, address, token string) *http.Request {
	method, path, _ := strings.Cut(p.route, " ")
	request, err := http.NewRequest(method, "http://"+address+path, strings.NewReader(p.body))
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request
}

// overJSON returns the status and the body. It reads no body of a watch, which never ends.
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
	r, roles := harness.NewTrio(t), []string{"viewer", "submitter", "admin"}
	tokens := map[string]string{
		"none": "", "wrong": "muster_wrong",
		"expired": r.As("expired", "--role", "admin", "--ttl", "1ms").Config().Token, "revoked": r.As("revoked", "--role", "admin").Config().Token,
	}
	r.Must("token", "revoke", "revoked")
	for _, role := range roles {
		tokens[role] = r.As("a-"+role, "--role", role).Config().Token
	}
	methods := musterv1.File_musterv1_admin_proto.Services().Get(0).Methods()
	require.Len(t, probes, methods.Len())
	for _, replica := range r.ByRole()[:2] {
		conn, err := grpc.NewClient(replica.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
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
				if p.route == "" {
					continue
				}
				code, body := p.overJSON(t, replica.Address, token)
				require.Contains(t, wantStatuses, code, "%s by %s: %s", p.route, who, body)
				require.NotContains(t, body, `"Not Found"`, "there is no route %s", p.route)
			}
		}
	}
}

func TestAMisspeltQueryParameterIsRefused(t *testing.T) {
	cfg := harness.NewDev(t).Config()
	for query, want := range map[string]int{
		"selector.queue=default&page_size=1&selector.labels[a.b]=c": http.StatusOK,
		"queue=default": http.StatusBadRequest, "selector.qeue=default": http.StatusBadRequest, "pageSize.x=1": http.StatusBadRequest,
	} {
		code, body := probe{route: "GET /v1/jobs?" + query}.overJSON(t, cfg.Address, cfg.Token)
		require.Equal(t, want, code, "%s: %s", query, body)
	}
}

func TestASubmitterUsesItsQueuesAndChangesOnlyItsOwn(t *testing.T) {
	admin := harness.NewDev(t)
	admin.Apply("{kind: Queue, name: team.x}", "{kind: Queue, name: teammate}")
	one, two := admin.As("one", "--role", "submitter", "--queue", "team"), admin.As("two", "--role", "submitter")
	const booking = "{kind: Reservation, name: r, queue: team.x, deadline: +1h, stages: [{resources: {cpu: 1}, duration: 1m}]}"
	one.Apply(booking, "{kind: Job, name: j, queue: team.x, podSets: [{command: [sh, -c, 'echo hush; sleep 600'], env: {KEY: hush}}]}",
		"{kind: Job, name: bad, queue: team.x, podSets: [{command: [hush]}]}")
	two.Apply(harness.Script("j", 1, "sleep 600", "queue: team.x"))
	id := one.Await("j", musterv1.JobStatus_Running).GetId()
	one.Await("bad", musterv1.JobStatus_Failed)

	one.Refused(1, `may not use queue "teammate"`, "apply", "-f", harness.Write(t, "job.yaml", harness.Script("k", 1, "true", "queue: teammate")))
	one.Refused(1, "only an admin", "apply", "-f", harness.Write(t, "queue.yaml", "{kind: Queue, name: team.y}"))
	one.Refused(1, "only an admin", "delete", "queue", "team.x", "--force")
	for _, args := range [][]string{{"cancel", id}, {"delete", "job", id, "--force"}, {"logs", id}, {"delete", "reservation", "r"}, {"apply", "-f", harness.Write(t, "r.yaml", booking)}} {
		two.Refused(1, "belongs to one", args...)
	}
	require.Equal(t, "job j cancelled\n", two.Must("cancel", "-q", "team"))
	require.Equal(t, musterv1.JobStatus_Running, one.Status("j").GetState())

	for _, other := range []harness.User{two, admin.As("three", "--role", "viewer")} {
		seen := other.Try("wait", one.Status("bad").GetId())
		require.NotContains(t, other.Must("get", "jobs", "-o", "json")+seen.Stdout+seen.Stderr, "hush")
	}
	for _, insider := range []harness.User{one, admin} {
		require.Contains(t, insider.Must("get", "job", id, "-o", "json"), `"KEY": "hush"`)
		harness.Eventually(t, "it has written", func() bool { return insider.Must("logs", id) == "hush\n" })
	}
}

func TestRevokingEndsOpenCallsAndReplacesTheAdminsToken(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	dev := u.Dev("--log-format", "json")
	viewer := u.As("viewer", "--role", "viewer")
	watch := harness.Start(t, viewer.Command("get", "jobs", "--watch"))
	watch.Says("NAME")
	u.Refused(1, `there is a token "viewer"`, "token", "create", "viewer", "--role", "admin")
	u.Refused(1, "is not a role", "token", "create", "other", "--role", "root")
	u.Must("token", "revoke", "viewer")
	watch.Says("revoked")
	dev.Says(`"msg":"audit","who":"admin","call":"RevokeToken","what":".*viewer.*","result":"OK"`)

	leaked := u.Config()
	u.Must("token", "revoke", "admin")
	harness.Eventually(t, "there is a new one", func() bool { return u.Config() != leaked })
	require.NoError(t, leaked.Save(filepath.Join(viewer.Dir, client.FileName)))
	viewer.Refused(1, "revoked", "get", "jobs")
	require.NoError(t, os.Remove(filepath.Join(u.Dir, client.FileName)))
	harness.Eventually(t, "it is written again", func() bool { return u.Try("get", "tokens").Code == 0 })
}

func TestJoinLeavesDevsOwnAgentInTouch(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	dev := u.Dev()
	u.Must("join", "east", "--out", "-")
	require.Equal(t, "hi\n", u.Must("run", "--cpu", "3", "--", "echo", "hi")) // only east has room
	dev.Stop(syscall.SIGTERM)
	u.Dev()
}

func TestALargeRequestIsRefusedForGood(t *testing.T) {
	admin := harness.NewDev(t)
	var jobs []string
	for i := range 50 {
		jobs = append(jobs, harness.Script(fmt.Sprint("j", i), 1, strings.Repeat("x", 100_000)))
	}
	admin.As("viewer", "--role", "viewer").Refused(1, "has the role viewer", "apply", "-f", harness.Write(t, "jobs.yaml", strings.Join(jobs, "\n---\n")))

	api, err := client.New(admin.Config())
	require.NoError(t, err)
	defer api.Close()
	_, err = api.ListQueues(t.Context(), &musterv1.ListRequest{Name: strings.Repeat("x", 4<<20)})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.ErrorContains(t, err, "limit of 4 MiB")
}

func TestJSONCallersAreToldToTryAgainWhenTheLeaderStops(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	dev := u.Dev("--max-watchers", "1")
	u.Apply("{kind: Job, name: j, podSets: [{resources: {cpu: 99}, command: [x]}]}")
	cfg, statuses := u.Config(), make(chan int, 2)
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
	dev.Stop(syscall.SIGTERM)
	require.Equal(t, http.StatusServiceUnavailable, <-statuses)
}

func TestAnotherUsersPodCanOpenItsOutput(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run pods as another user")
	}
	u := harness.NewDev(t)
	join, fleet := harness.Write(t, "join.json", u.Must("join", "south", "--out", "-")), harness.Write(t, "fleet.yaml", "{kind: Cluster, name: south, nodes: [{resources: {cpu: 16}}]}")
	harness.Start(t, u.Command("agent", "--join", join, "--fleet", fleet, "--data", t.TempDir())).Ready()
	require.Equal(t, "nobody\n", u.Must("run", "--cpu", "16", "--", "sh", "-c", "id -un >/dev/stdout"))
}

func TestACallThatIsGivenUpCountsAsCanceled(t *testing.T) {
	u := harness.NewDev(t)
	watch := harness.Start(t, u.Command("get", "jobs", "--watch"))
	watch.Says("NAME")
	watch.Stop(syscall.SIGKILL)
	cfg := u.Config()
	harness.Eventually(t, "it is counted", func() bool {
		_, metrics := probe{route: "GET /metrics"}.overJSON(t, cfg.Address, cfg.Token)
		return strings.Contains(metrics, `call="Watch",code="Canceled"`)
	})
}
