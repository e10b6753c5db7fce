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
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-sched/muster/test/internal/harness"
)

// A controlPlane is a Kubernetes cluster without nodes: etcd, an API server and what else a test starts.
type controlPlane struct {
	*typed.CoreV1Client
	// owner is the test that the cluster lives as long as.
	owner   testing.TB
	name    string
	config  *rest.Config
	certDir string
	flags   []string
	server  *harness.Daemon
}

var signingKey = sync.OnceValue(func() string {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

// newControlPlane starts an API server at an address of this host, with further flags.
func newControlPlane(t testing.TB, name, address string, flags ...string) *controlPlane {
	t.Helper()
	first := harness.FreePorts(t, 3)
	etcd, key := fmt.Sprint("http://127.0.0.1:", first), harness.Write(t, "key.pem", signingKey())
	harness.Start(t, exec.Command("bin/kubernetes/server", "--data-dir", t.TempDir(), "--unsafe-no-fsync", "--log-level", "error",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", fmt.Sprint("http://127.0.0.1:", first+1)))
	c := &controlPlane{owner: t, name: name, certDir: t.TempDir()}
	c.config = &rest.Config{
		Host: fmt.Sprintf("https://%s:%d", address, first+2), BearerToken: rand.Text(), TLSClientConfig: rest.TLSClientConfig{Insecure: true},
		QPS: -1, WarningHandler: rest.NoWarnings{},
	}
	c.flags = append([]string{
		"--etcd-servers", etcd, "--bind-address", address, "--advertise-address", address, "--secure-port", fmt.Sprint(first + 2),
		"--cert-dir", c.certDir, "--authorization-mode", "RBAC",
		"--token-auth-file", harness.Write(t, "tokens.csv", c.config.BearerToken+",admin,1,system:masters\n"),
		"--service-account-issuer", "https://kubernetes.default.svc", "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--service-cluster-ip-range", "10.96.0.0/16", "--kubelet-preferred-address-types", "InternalIP",
	}, flags...)
	c.CoreV1Client = typed.NewForConfigOrDie(c.config)
	c.serve()
	return c
}

// newAPIServer is newControlPlane for a test whose pods need not run.
func newAPIServer(t testing.TB, flags ...string) *controlPlane {
	t.Helper()
	// These two plugins wait for controllers, which do not run here.
	flags = append(flags, "--endpoint-reconciler-type", "none", "--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	return newControlPlane(t, "east", "127.0.0.1", flags...)
}

func (c *controlPlane) serve() {
	server := harness.Start(c.owner, exec.Command("bin/kubernetes/kube-apiserver", c.flags...))
	c.server = server
	c.owner.Cleanup(func() { server.Stop(syscall.SIGKILL) }) // It would wait for its watches to end.
	harness.Eventually(c.owner, "the API server is ready", func() bool {
		require.False(c.owner, server.HasExited())
		return c.RESTClient().Get().AbsPath("/readyz").Do(c.owner.Context()).Error() == nil
	})
}

func kubeconfig(server, token string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: c, user: {token: %q}}]}`, server, token)
}

// adminConfig returns the path of a kubeconfig that may do anything.
func (c *controlPlane) adminConfig() string {
	return harness.Write(c.owner, "kubeconfig", kubeconfig(c.config.Host, c.config.BearerToken))
}

// start runs the scheduler or the controller manager.
func (c *controlPlane) start(program string, flags ...string) {
	flags = append(flags, "--kubeconfig", c.adminConfig(), "--leader-elect=false", "--secure-port=0")
	harness.Start(c.owner, exec.Command("bin/kubernetes/"+program, flags...))
}

// apply is `kubectl apply --server-side`. It takes a warning, such as one of Pod Security, for a failure.
func (c *controlPlane) apply(t testing.TB, manifests ...string) {
	t.Helper()
	for _, o := range objectsOf(t, strings.Join(manifests, "\n---\n")) {
		c.applyObject(t, o)
	}
}

func objectsOf(t testing.TB, manifests string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		o := new(unstructured.Unstructured)
		err := decoder.Decode(o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		objects = append(objects, o)
	}
}

// applyObject applies one object, or one of its subresources.
func (c *controlPlane) applyObject(t testing.TB, o *unstructured.Unstructured, subresource ...string) {
	t.Helper()
	root := "/apis/"
	if o.GetAPIVersion() == "v1" {
		root = "/api/"
	}
	plural, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	body, err := o.MarshalJSON()
	require.NoError(t, err)
	request := c.RESTClient().Patch(types.ApplyPatchType).AbsPath(root+o.GetAPIVersion()).NamespaceIfScoped(o.GetNamespace(), o.GetNamespace() != "")
	request.Resource(plural.Resource).Name(o.GetName()).SubResource(subresource...).Body(body)
	result := request.Param("fieldManager", "test").Param("force", "true").Param("fieldValidation", "Strict").Do(t.Context())
	require.NoError(t, result.Error(), "%s", body)
	require.Empty(t, result.Warnings(), "%s", body)
}

func quantities(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range strings.FieldsSeq(text) {
		name, amount, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

// newNode returns a node that has no kubelet, so that it can be of any size. Pods are bound to it, and get no further.
func newNode(name, allocatable string, taints ...corev1.Taint) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: "not-" + name}}}
	n.Spec.Taints = taints
	n.Status = corev1.NodeStatus{
		Capacity: quantities("cpu=1000 pods=1000"), Allocatable: quantities("pods=110 memory=64Gi " + allocatable),
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}
	return n
}

func (c *controlPlane) addNode(n *corev1.Node) {
	_, err := c.Nodes().Create(c.owner.Context(), n, metav1.CreateOptions{})
	require.NoError(c.owner, err)
}
