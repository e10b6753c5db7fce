//go:build kubernetes

package kubernetes

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

const (
	pending   = musterv1.JobStatus_Pending
	starting  = musterv1.JobStatus_Starting
	running   = musterv1.JobStatus_Running
	stopping  = musterv1.JobStatus_Stopping
	succeeded = musterv1.JobStatus_Succeeded
	failed    = musterv1.JobStatus_Failed
	cancelled = musterv1.JobStatus_Cancelled
)

// newBrokers starts a federation whose only cluster runs nothing that a test asks for.
func newBrokers(t testing.TB, flags ...string) (harness.User, *harness.Daemon) {
	t.Helper()
	u := harness.NewUser(t)
	fleet := harness.Write(t, "fleet.yaml", "{kind: Cluster, name: none, nodes: [{resources: {nothing: 1}}]}")
	return u, u.Dev(append(flags, "--fleet", fleet)...)
}

// A lab is one test's part of the fleet: a federation of its own, and a namespace in each cluster that it joins.
type lab struct {
	harness.User
	*fleet
	t         *testing.T
	broker    *harness.Daemon
	namespace string
}

func (f *fleet) newLab(t *testing.T, flags ...string) *lab {
	t.Helper()
	l := &lab{fleet: f, t: t, namespace: "lab-" + strings.ToLower(rand.Text()[:8])}
	l.User, l.broker = newBrokers(t, flags...)
	return l
}

// join runs an agent for a cluster.
func (l *lab) join(c *cluster, flags ...string) *agent {
	l.t.Helper()
	c.apply(l.t, namespaceFor(l.namespace, "baseline"))
	a := newAgent(l.User, c.controlPlane, l.namespace)
	l.t.Cleanup(func() { l.leave(a) })
	a.run(append(flags, "--cluster-domain", c.domain)...)
	return a
}

// leave removes what a test has left running. After a failure it first shows the jobs, and what happened to their pods.
func (l *lab) leave(a *agent) {
	if l.t.Failed() {
		l.t.Log(l.Try("get", "jobs", "-o", "yaml").Stdout)
		events, _ := a.Events(l.namespace).List(context.WithoutCancel(l.t.Context()), metav1.ListOptions{})
		for _, e := range events.Items {
			l.t.Log(e.LastTimestamp.Format("15:04:05"), e.InvolvedObject.Name, e.Reason, e.Message)
		}
	}
	l.Must("uninstall", "--kubeconfig", harness.Write(l.t, "kubeconfig", kubeconfig(a.config.Host, a.config.BearerToken)), "--namespace", l.namespace)
}

// seat is the name of a resource that only this lab's pods ask for, so that tests can fill nodes side by side.
func (l *lab) seat() string { return "example.com/" + l.namespace }

// joinWithSeats is join, with one seat on each node.
func (l *lab) joinWithSeats(c *cluster) *agent {
	l.t.Helper()
	for _, n := range c.nodes {
		patch := fmt.Appendf(nil, `{"status": {"capacity": {%q: 1}, "allocatable": {%[1]q: 1}}}`, l.seat())
		_, err := c.Nodes().PatchStatus(l.t.Context(), n.name, patch)
		require.NoError(l.t, err)
	}
	return l.join(c)
}

// seats is the part of a pod set whose pods each take a node's seat.
func (l *lab) seats(pods int) string {
	return fmt.Sprintf("count: %d, resources: {%s: 1}", pods, l.seat())
}

// job returns a job of one pod set. It is given more fields of the set, and of the job.
func job(name, set string, more ...string) string {
	return fmt.Sprintf("{kind: Job, name: %s, podSets: [{image: 'images.test/shell:1', %s}], %s}", name, set, strings.Join(more, ", "))
}

// These commands run until the test ends them. On SIGTERM the second exits 0, as a job does that saves a checkpoint.
const (
	hold   = "command: [hold]"
	polite = "command: [hold, 0]"
)

func script(text string) string { return fmt.Sprintf("command: [sh, -c, %q]", text) }

// runs waits until all pods of a job run the program hold in an attempt, or a later one.
func (l *lab) runs(name string, attempt int32) (status *musterv1.JobStatus) {
	l.t.Helper()
	harness.Eventually(l.t, fmt.Sprint("attempt ", attempt, " of ", name, " runs"), func() bool {
		status = l.Await(name, running)
		started, _ := l.witness.count(status.GetId(), status.GetAttempt())
		return status.GetAttempt() >= attempt && started == len(status.GetPods())
	})
	return status
}

// exit has all pods of the attempt in a status exit with a code.
func (l *lab) exit(status *musterv1.JobStatus, code int) {
	for _, pod := range status.GetPods() {
		l.witness.exit(status.GetId(), status.GetAttempt(), pod.GetRank(), code)
	}
}

// finish lets the attempt in a status succeed, and returns the job's last status.
func (l *lab) finish(status *musterv1.JobStatus) *musterv1.JobStatus {
	l.t.Helper()
	l.exit(status, 0)
	return l.Await(status.GetId(), succeeded)
}

// started counts the pods of a job that have ever run the program hold.
func (l *lab) started(name string) int {
	started, _ := l.witness.count(l.Status(name).GetId(), 0)
	return started
}

func reasons(status *musterv1.JobStatus) (all []string) {
	for _, a := range status.GetAttempts() {
		all = append(all, a.GetReason())
	}
	return all
}

// waits waits until a job is pending with words in its message.
func waits(u harness.User, name, words string) {
	u.T.Helper()
	harness.Eventually(u.T, name+" waits, and says "+words, func() bool { return strings.Contains(u.Await(name, pending).GetMessage(), words) })
}

// ended waits until a job's first attempt has ended, and returns that.
func ended(u harness.User, name string) (first *musterv1.Attempt) {
	u.T.Helper()
	harness.Eventually(u.T, "the first attempt of "+name+" has ended", func() bool {
		if attempts := u.Status(name).GetAttempts(); len(attempts) > 0 {
			first = attempts[0]
		}
		return first.GetEndedAt() != nil
	})
	return first
}

func prints(u harness.User, words string, args ...string) {
	u.T.Helper()
	harness.Eventually(u.T, fmt.Sprint(args, " says ", words), func() bool { return strings.Contains(u.Try(args...).Stdout, words) })
}
