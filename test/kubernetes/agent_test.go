//go:build kubernetes

package kubernetes

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-sched/muster/test/internal/harness"
)

// An agent serves a cluster from this host, as the service account of the shipped manifests.
type agent struct {
	*controlPlane
	t         testing.TB
	namespace string
	process   *harness.Daemon

	dir, join, kubeconfig string
	// It calls through a proxy, which counts the calls that are no watch. If there is a hook, that gets those which change
	// something, and those for logs.
	calls atomic.Int64
	hook  atomic.Pointer[hook]
}

type hook func(w http.ResponseWriter, r *http.Request, forward func())

// newAgent prepares to run one, in a cluster that has the shipped manifests.
func newAgent(u harness.User, c *controlPlane, namespace string) *agent {
	a := &agent{controlPlane: c, t: u.T, namespace: namespace, dir: u.T.TempDir(), join: filepath.Join(u.T.TempDir(), "join.json")}
	u.Must("join", c.name, "--out", a.join)
	token, err := c.ServiceAccounts("muster-system").CreateToken(a.t.Context(), "muster-agent", new(authenticationv1.TokenRequest), metav1.CreateOptions{})
	require.NoError(a.t, err)
	a.kubeconfig = harness.Write(a.t, "kubeconfig", kubeconfig(a.proxy(), token.Status.Token))
	return a
}

func (a *agent) proxy() string {
	target, err := url.Parse(a.config.Host)
	require.NoError(a.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(a.config))
	require.NoError(a.t, err)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forward := func() { proxy.ServeHTTP(w, r) }
		if !r.URL.Query().Has("watch") {
			a.calls.Add(1)
		}
		if hook := a.hook.Load(); hook != nil && (isChange(r) || isForLog(r)) {
			(*hook)(w, r, forward)
		} else {
			forward()
		}
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, proxy.ErrorLog
	server.StartTLS()
	a.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func isChange(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/api/") && !r.URL.Query().Has("dryRun")
}

func isForLog(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/log") }

// onChange has a function get the agent's calls that change something, or with nil none.
func (a *agent) onChange(handle hook) {
	a.hook.Store(new(hook(func(w http.ResponseWriter, r *http.Request, forward func()) {
		if handle != nil && isChange(r) {
			handle(w, r, forward)
		} else {
			forward()
		}
	})))
}

func (a *agent) run(flags ...string) {
	args := []string{
		"agent", "--kubernetes", "--join", a.join, "--data", a.dir, "--kubeconfig", a.kubeconfig,
		"--namespace", a.namespace, "--priority-class", "muster",
	}
	a.process = harness.Start(a.t, exec.Command("muster", append(args, flags...)...)).Ready()
}

// namespaceFor returns the manifests of a namespace for jobs, at a level of Pod Security, as docs/kubernetes.md has it.
func namespaceFor(name, level string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: %s}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: muster-jobs, namespace: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-jobs},
 subjects: [{kind: ServiceAccount, name: muster-agent, namespace: muster-system}]}`, name, level)
}

// create applies manifests in which NAMESPACE stands for the agent's.
func (a *agent) create(manifests ...string) {
	a.t.Helper()
	a.apply(a.t, strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "NAMESPACE", a.namespace))
}

// pods returns those that the agent has made, by name.
func (a *agent) pods() []corev1.Pod { return a.podsWith("muster/agent") }

func (a *agent) podsWith(label string) []corev1.Pod {
	list, err := a.Pods(a.namespace).List(a.t.Context(), metav1.ListOptions{LabelSelector: label})
	require.NoError(a.t, err)
	return list.Items
}

// pod returns the agent's only pod of a job.
func (a *agent) pod(u harness.User, job string) *corev1.Pod {
	a.t.Helper()
	var pods []corev1.Pod
	label := "muster/job-id=" + u.Status(job).GetId()
	harness.Eventually(a.t, "job "+job+" has one pod in "+a.name, func() bool {
		pods = a.podsWith(label)
		return len(pods) == 1
	})
	return &pods[0]
}

func (a *agent) delete(p *corev1.Pod) {
	require.NoError(a.t, a.Pods(p.Namespace).Delete(a.t.Context(), p.Name, metav1.DeleteOptions{}))
}

// awaitEmpty waits until nothing of Muster's is left.
func (a *agent) awaitEmpty() {
	a.t.Helper()
	harness.Eventually(a.t, "cluster "+a.name+" has no pod or service of Muster's", func() bool {
		services, err := a.Services(a.namespace).List(a.t.Context(), metav1.ListOptions{LabelSelector: "muster/agent"})
		require.NoError(a.t, err)
		return len(a.pods())+len(services.Items) == 0
	})
}
