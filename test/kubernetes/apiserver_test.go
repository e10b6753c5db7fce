//go:build kubernetes

package kubernetes

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-sched/muster/test/internal/harness"
)

const jobsNamespace = "muster-jobs"

// A kube is a Kubernetes cluster without nodes: etcd and an API server, and an agent with the shipped manifests.
type kube struct {
	t    testing.TB
	name string
	*typed.CoreV1Client
	config *rest.Config
	flags  []string
	server *harness.Daemon
	// warnings are those of the API server to the test's own client.
	warnings atomic.Pointer[string]

	agent           *harness.Daemon
	agentDir, join  string
	agentKubeconfig string
	// The agent calls through a proxy, which counts the calls that are no watch. If there is a hook, it passes them on.
	calls atomic.Int64
	hook  atomic.Pointer[func(r *http.Request, forward func())]
}

func (k *kube) HandleWarningHeader(_ int, _, text string) { k.warnings.Store(&text) }

var signingKey = sync.OnceValue(func() string {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

func newKube(t testing.TB, name string) *kube {
	t.Helper()
	first := harness.FreePorts(t, 3)
	etcd, key := fmt.Sprint("http://127.0.0.1:", first), harness.Write(t, "key.pem", signingKey())
	harness.Start(t, exec.Command("bin/kubernetes/server", "--data-dir", t.TempDir(), "--unsafe-no-fsync", "--log-level", "error",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", fmt.Sprint("http://127.0.0.1:", first+1)))
	k := &kube{t: t, name: name, agentDir: t.TempDir(), flags: []string{
		"--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", fmt.Sprint(first + 2), "--cert-dir", t.TempDir(),
		"--token-auth-file", harness.Write(t, "tokens.csv", "admin,admin,1,system:masters\n"), "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://kubernetes.default.svc", "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--service-cluster-ip-range", "10.96.0.0/16", "--endpoint-reconciler-type", "none", "--kubelet-preferred-address-types", "InternalIP",
		// Both wait for controllers that do not run here.
		"--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition",
	}}
	k.config = &rest.Config{
		Host: fmt.Sprint("https://127.0.0.1:", first+2), BearerToken: "admin", TLSClientConfig: rest.TLSClientConfig{Insecure: true}, QPS: -1, WarningHandler: k,
	}
	k.CoreV1Client = typed.NewForConfigOrDie(k.config)
	k.serve()
	return k
}

func (k *kube) serve() {
	k.server = harness.Start(k.t, exec.Command("bin/kubernetes/kube-apiserver", k.flags...))
	server := k.server
	k.t.Cleanup(func() { server.Stop(syscall.SIGKILL) }) // it would wait for its watches to end
	harness.Eventually(k.t, "the API server is ready", func() bool {
		require.False(k.t, server.HasExited())
		return k.RESTClient().Get().AbsPath("/readyz").Do(k.t.Context()).Error() == nil
	})
}

func (k *kube) kubeconfig(server, token string) string {
	return harness.Write(k.t, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: c, user: {token: %q}}]}`, server, token))
}

func (k *kube) schedule() {
	harness.Start(k.t, exec.Command("bin/kubernetes/kube-scheduler", "--kubeconfig", k.kubeconfig(k.config.Host, "admin"), "--leader-elect=false", "--secure-port=0"))
}

// apply is `kubectl apply --server-side`. It takes a warning, such as one of Pod Security, for a failure.
func (k *kube) apply(manifests string) (objects []*unstructured.Unstructured) {
	k.t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		o := new(unstructured.Unstructured)
		err := decoder.Decode(o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(k.t, err)
		root, resource := "/apis/", strings.ToLower(o.GetKind())+"s"
		if o.GetAPIVersion() == "v1" {
			root = "/api/"
		}
		body, err := o.MarshalJSON()
		require.NoError(k.t, err)
		request := k.RESTClient().Patch(types.ApplyPatchType).AbsPath(root+o.GetAPIVersion()).NamespaceIfScoped(o.GetNamespace(), o.GetNamespace() != "")
		request.Resource(strings.Replace(resource, "classs", "classes", 1)).Name(o.GetName()).Body(body)
		k.warnings.Store(nil)
		require.NoError(k.t, request.Param("fieldManager", "test").Param("force", "true").Param("fieldValidation", "Strict").Do(k.t.Context()).Error(), "%s", body)
		require.Nil(k.t, k.warnings.Load(), "%s", body)
		objects = append(objects, o)
	}
}

// install applies what `muster join` prints, and prepares to run the agent as its pod would: with that secret and account.
func (k *kube) install(u harness.User) {
	k.apply(u.Must("join", k.name, "-o", "kubernetes"))
	secret, err := k.Secrets("muster-system").Get(k.t.Context(), "muster-join", metav1.GetOptions{})
	require.NoError(k.t, err)
	token, err := k.ServiceAccounts("muster-system").CreateToken(k.t.Context(), "muster-agent", new(authenticationv1.TokenRequest), metav1.CreateOptions{})
	require.NoError(k.t, err)
	k.join, k.agentKubeconfig = harness.Write(k.t, "join.json", string(secret.Data["join.json"])), k.kubeconfig(k.proxy(), token.Status.Token)
}

func (k *kube) proxy() string {
	target, err := url.Parse(k.config.Host)
	require.NoError(k.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(k.config))
	require.NoError(k.t, err)
	proxy.ErrorLog, proxy.ErrorHandler = log.New(io.Discard, "", 0), func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forward := func() { proxy.ServeHTTP(w, r) }
		if r.URL.Query().Get("watch") == "" {
			k.calls.Add(1)
		}
		if hook := k.hook.Load(); hook != nil && r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/api/") {
			(*hook)(r, forward)
		} else {
			forward()
		}
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, proxy.ErrorLog
	server.StartTLS()
	k.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

func (k *kube) runAgent(flags ...string) {
	args := []string{"agent", "--kubernetes", "--join", k.join, "--data", k.agentDir, "--priority-class", "muster", "--kubeconfig", k.agentKubeconfig}
	k.agent = harness.Start(k.t, exec.Command("muster", append(args, flags...)...)).Ready()
}

// pods returns those that have a label, in all namespaces.
func (k *kube) pods(label string) []corev1.Pod {
	list, err := k.Pods("").List(k.t.Context(), metav1.ListOptions{LabelSelector: label})
	require.NoError(k.t, err)
	return list.Items
}

// isEmptied waits until nothing of Muster's is left.
func (k *kube) isEmptied() {
	k.t.Helper()
	harness.Eventually(k.t, "cluster "+k.name+" has no pod or service of Muster's", func() bool {
		services, err := k.Services("").List(k.t.Context(), metav1.ListOptions{LabelSelector: "muster/agent"})
		require.NoError(k.t, err)
		return len(k.pods("muster/agent"))+len(services.Items) == 0
	})
}
