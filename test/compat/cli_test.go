//go:build compat

package compat

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// The release against itself shows that what the steps require is what it offered.
func TestEachCommandLineWorksWithTheOtherVersionsBrokers(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		for name, pair := range map[string]struct{ cli, brokers harness.Program }{
			"old against old": {old.program, old.program},
			"old against new": {old.program, thisVersion},
			"new against old": {thisVersion, old.program},
		} {
			t.Run(name, func(t *testing.T) {
				operator := harness.NewUser(t).Using(pair.brokers)
				c := &client{User: operator.Using(pair.cli), operator: operator, dev: operator.Dev("--fleet", fleetFile), gate: harness.NewGate(t)}
				for _, step := range clientSteps {
					step.run(c)
				}
			})
		}
	})
}

// A client types commands at a `muster dev` that its operator runs, perhaps of another version.
type client struct {
	harness.User
	operator harness.User
	dev      *harness.Daemon
	gate     harness.Gate
}

// clientSteps build on each other. Each names the commands whose results it checks.
var clientSteps = []struct {
	commands []string
	run      func(*client)
}{
	{[]string{"run"}, (*client).runJobs},
	{[]string{"plan", "apply"}, (*client).planAndApply},
	{[]string{"wait", "logs"}, (*client).waitAndReadLogs},
	{[]string{"get"}, (*client).getEachKind},
	{[]string{"explain"}, (*client).explain},
	{[]string{"cordon", "drain", "uncordon"}, (*client).takeNodesOut},
	{[]string{"token", "token create", "token revoke", "dashboard", "join"}, (*client).letOthersIn},
	{[]string{"cancel", "delete"}, (*client).cancelAndDelete},
	{[]string{"backup", "resume"}, (*client).backUpAndResume},
}

// These commands make no call to a broker's API.
var otherCommands = []string{"dev", "broker", "agent", "setup", "restore", "uninstall", "sim", "examples", "schema", "completion", "version", "help"}

// requireStepsCover fails for a command of a release that no step checks.
func requireStepsCover(t *testing.T, released []command) {
	t.Helper()
	known := slices.Clone(otherCommands)
	for _, step := range clientSteps {
		known = append(known, step.commands...)
	}
	for _, cmd := range released {
		if name, ok := strings.CutPrefix(cmd.Path, "muster "); ok {
			require.Contains(t, known, name, "add a step for the command to clientSteps")
		}
	}
}

// prints requires that a command line succeeds, with output that matches.
func (c *client) prints(line, pattern string) {
	c.T.Helper()
	require.Regexp(c.T, pattern, c.Must(strings.Fields(line)...), "muster %s", line)
}

func (c *client) refuses(line string, code int, words string) {
	c.T.Helper()
	c.Refused(code, words, strings.Fields(line)...)
}

func (c *client) runJobs() {
	out := c.Must("run", "-n", "6", "--min", "5", "--cpu", "1", "--max-clusters", "2", "--", "sh", "-c", "echo rank $RANK of $WORLD_SIZE")
	require.Equal(c.T, 6, strings.Count(out, " of 6\n"), out)
	require.Contains(c.T, out, "rank 5 of 6")
	c.prints("run --gpus 1 -- printenv PET_NPROC_PER_NODE", `^1\n$`)
	require.Equal(c.T, 7, c.Try("run", "--", "sh", "-c", "exit 7").Code)
	c.refuses("run -q nowhere -- true", 125, `there is no queue "nowhere"`)
}

func (c *client) planAndApply() {
	file := harness.Write(c.T, "all.yaml", strings.Join([]string{
		"{kind: Queue, name: team, guarantee: {cpu: 2}}",
		"{kind: Cluster, name: spare}",
		"{kind: Reservation, name: later, queue: team, arrival: +1h, deadline: +3h, stages: [{resources: {nvidia.com/gpu: 1}, duration: 1h}]}",
		harness.Script("hello", 2, "echo hello from $RANK", "queue: team, labels: {kind: short}"),
		harness.Script("fails", 1, "echo attempt $MUSTER_ATTEMPT; exit 3", "queue: team, retries: 1"),
		harness.Script("lasts", 1, "echo up; "+c.gate.Wait(), "queue: team, clusterSelector: {side: east}"),
		harness.Script("huge", 9, "true", "queue: team, labels: {kind: huge}"),
	}, "\n---\n"))
	c.prints("plan -f "+file, `(?s)job hello would be created.*Would start:.*lasts.*Would wait:\s+huge, of queue team: NeverFits`)
	plan := new(musterv1.PlanResponse)
	c.Decode(c.Must("plan", "-f", file, "-o", "json"), plan)
	require.Len(c.T, plan.GetStarts(), 3)

	c.prints("apply -f "+file, `^queue team created\ncluster spare created\nreservation later created: .+\n(job \w+ created\n){4}$`)
	c.prints("apply -f "+file, `^(\w+ \w+ unchanged.*\n){7}$`)
	bad := harness.Write(c.T, "bad.yaml", "{kind: Queue, name: sound}\n---\n"+harness.Script("lost", 1, "true", "queue: nowhere"))
	c.refuses("apply -f "+bad, 1, "bad.yaml:3:")
}

func (c *client) waitAndReadLogs() {
	c.prints("wait -q team -l kind=short", `1 succeeded, 0 failed, 0 cancelled\n$`)
	failed := c.Try("wait", "hello", "fails")
	require.Equal(c.T, 1, failed.Code)
	require.Contains(c.T, failed.Stdout, "1 succeeded, 1 failed, 0 cancelled")
	require.Equal(c.T, 124, c.Try("wait", "huge", "--timeout", "100ms").Code)

	c.prints("logs hello", `hello from 0\n`)
	c.prints("logs hello --rank 1", `^hello from 1\n$`)
	c.prints("logs fails", `^attempt 2\n$`)
	c.prints("logs fails --attempt 1", `^attempt 1\n$`)
	follower := harness.Start(c.T, c.Command("logs", "-f", "lasts"))
	follower.Says("(?m)^up$")
	follower.Stop(syscall.SIGINT)

	again := harness.Write(c.T, "again.yaml", harness.Script("hello", 1, "echo again", "queue: team"))
	c.prints("apply --rerun -f "+again, `^job hello created\n$`)
	c.prints("logs -f hello", `^again\n$`)
}

func (c *client) getEachKind() {
	c.Await("lasts", musterv1.JobStatus_Running)
	c.prints("get jobs -q team", `(?s)fails .*Failed.*lasts .*Running.*huge .*Pending`)
	c.prints("get jobs -l kind=huge -o wide", `^NAME .*\nhuge .*\n$`)
	c.prints("get job fails -o yaml", `exitCode: 3`)
	c.prints("get queues", `(?m)^team +cpu=2 `)
	c.prints("get queues -o wide", `(?m)^team +east `)
	c.prints("get clusters", `(?s)east +Ready.*spare +Joining.*west +Ready`)
	c.prints("get node east/east-0 -o yaml", `nvidia.com/gpu: "1"`)
	c.prints("get nodes", `(?s)east-0.*east-1.*west-0.*west-1`)
	c.prints("get reservations", `(?m)^later +team +Booked `)
	c.prints("get usage -q team --owner admin", `nvidia.com/gpu=1`)
	c.prints("get brokers -o wide", ` Leader `)
	c.refuses("get job nothing", 1, `there is no job "nothing"`)

	// What one version prints of the other's documents must be the same documents.
	for _, kind := range []string{"jobs", "queues", "clusters", "reservations"} {
		listed := harness.Write(c.T, "listed.json", c.Must("get", kind, "-o", "json"))
		c.prints("apply -f "+listed, `^(\w+ \S+ unchanged.*\n)+$`)
	}

	watcher := harness.Start(c.T, c.Command("get", "queues", "--watch"))
	watcher.Says("team")
	c.Apply("{kind: Queue, name: newcomer}")
	watcher.Says("newcomer")
	watcher.Stop(syscall.SIGINT)
}

func (c *client) explain() {
	c.prints("explain huge", `(?s)Pending, NeverFits.*In each cluster:.*east`)
	explanation := new(musterv1.Explanation)
	c.Decode(c.Must("explain", "huge", "-o", "json"), explanation)
	require.Equal(c.T, "NeverFits", explanation.GetReason())
}

func (c *client) takeNodesOut() {
	c.prints("cordon west/west-0", `^west/west-0 cordoned\n$`)
	c.prints("get node west/west-0 -o yaml", `cordoned: true`)
	c.prints("drain east", `^job lasts evicted\neast drained\n$`)
	require.Equal(c.T, musterv1.JobStatus_Pending, c.Status("lasts").GetState())
	c.prints("uncordon east", `^east uncordoned\n$`)
	require.EqualValues(c.T, 2, c.Await("lasts", musterv1.JobStatus_Running).GetAttempt())
}

func (c *client) letOthersIn() {
	robot := c.As("robot", "--role", "submitter", "--queue", "team", "--ttl", "1h")
	require.Equal(c.T, "mine\n", robot.Must("run", "-q", "team", "--", "echo", "mine"))
	robot.Refused(125, "team", "run", "--", "true")
	c.prints("get tokens", `(?m)^robot +submitter +team `)
	c.prints("token revoke robot", `^token robot revoked\n$`)
	robot.Refused(1, "token", "get", "jobs")

	c.prints("dashboard", `^http://127\.0\.0\.1:\d+/\S+\n$`)

	first, rotated := new(musterv1.Credentials), new(musterv1.Credentials)
	c.Decode(c.Must("join", "spare", "--out", "-"), first)
	require.Equal(c.T, "spare", first.GetCluster())
	require.NotEmpty(c.T, first.GetNats())
	c.Decode(c.Must("join", "spare", "--out", "-", "--rotate"), rotated)
	require.NotEqual(c.T, first.GetKey(), rotated.GetKey())
}

func (c *client) cancelAndDelete() {
	c.prints("cancel -q team -l kind=huge", `^job huge cancelled\n$`)
	c.Await("huge", musterv1.JobStatus_Cancelled)
	c.refuses("delete job lasts", 1, "lasts")
	for _, thing := range []string{"job huge", "reservation later", "cluster spare", "queue newcomer"} {
		c.prints("delete "+thing, "^"+thing+" deleted\n$")
		c.refuses("get "+thing, 1, "there is no")
	}
	c.prints("delete job lasts --force", `^job lasts deleted\n$`)
	c.refuses("delete broker "+c.Leader().GetName(), 1, "no quorum")
}

func (c *client) backUpAndResume() {
	c.prints("resume", `^the federation is not paused\n$`)
	backup := filepath.Join(c.T.TempDir(), "backup")
	c.Must("backup", backup)
	c.dev.Stop(syscall.SIGTERM)

	c.operator.Dir = c.T.TempDir()
	c.Dir = c.operator.Dir
	c.operator.Must("restore", backup, "--data", c.Dir)
	c.operator.Dev("--fleet", fleetFile, "--silence", "2s")
	c.prints("get job fails", ` Failed `)
	c.Must("resume", "--dry-run")
	c.prints("resume", `resumed\n$`)
	c.prints("run -- echo resumed", `^resumed\n$`)
}
