//go:build kubernetes

package kubernetes

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/test/internal/harness"
)

// A fleet is two clusters with real nodes, on a Docker network of their own that leads nowhere else. Their pods' networks
// are routed, and each cluster's DNS knows the other's domain.
type fleet struct {
	t testing.TB
	// id names the network and the nodes' image, and begins the names of the containers.
	id string
	// prefix is the first two numbers of every address. The host has PREFIX.0.1.
	prefix string
	// east has two nodes, and west has one.
	east, west *cluster
	witness    *witness
	registry   *registry
}

type cluster struct {
	*controlPlane
	domain string
	nodes  []*node
}

// A node is a container.
type node struct {
	name, container, address string
	cluster                  *cluster
}

func newFleet(t testing.TB) *fleet {
	t.Helper()
	requireHostUnchanged(t)
	f := &fleet{t: t, id: "muster-test-" + strings.ToLower(rand.Text()[:8])}
	f.createNetwork()
	f.createNodeImage()
	f.witness = newWitness(t, f.gateway())
	f.registry = newRegistry(t, f.gateway(), f.witness.address)
	f.east = f.newCluster("east", "cluster.local", 1, 2)
	f.west = f.newCluster("west", "west.local", 3)
	f.startNodes(f.east, f.west)
	f.startNodes(f.west, f.east)
	for _, n := range slices.Concat(f.east.nodes, f.west.nodes) {
		n.awaitOpen(t)
	}
	return f
}

// requireHostUnchanged fails a test at its end if a node has changed any setting of the host that it would by default.
func requireHostUnchanged(t testing.TB) {
	read := func() (values []string) {
		for name := range strings.FieldsSeq(`vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops
			kernel/keys/root_maxkeys kernel/keys/root_maxbytes net/netfilter/nf_conntrack_max`) {
			values = append(values, name+"="+harness.Read("/proc/sys/"+name))
		}
		return values
	}
	before := read()
	t.Cleanup(func() { require.Equal(t, before, read()) })
}

func (f *fleet) gateway() string { return f.prefix + ".0.1" }

func docker(t testing.TB, input io.Reader, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("docker", args...)
	cmd.Stdin, cmd.Stderr = input, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "docker %s: %s", args, &stderr)
	return string(out)
}

func (f *fleet) createNetwork() {
	var out []byte
	for range 20 { // Docker refuses a subnet that it already has.
		f.prefix = fmt.Sprint("10.", 200+mathrand.IntN(40))
		var err error
		out, err = exec.Command("docker", "network", "create", "--internal", "--subnet", f.prefix+".0.0/16", "--gateway", f.gateway(), f.id).CombinedOutput()
		if err == nil {
			f.t.Cleanup(func() { docker(f.t, nil, "network", "rm", f.id) })
			return
		}
	}
	require.FailNow(f.t, "cannot make a Docker network", "%s", out)
}

// createNodeImage makes an image that has only links into /usr. A node mounts the host's own there.
func (f *fleet) createNodeImage() {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range []string{"bin", "sbin", "lib", "lib64"} {
		require.NoError(f.t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: "usr/" + name}))
	}
	for _, name := range []string{"tmp", "var"} {
		require.NoError(f.t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}))
	}
	require.NoError(f.t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "var/run", Linkname: "../run"}))
	require.NoError(f.t, w.Close())
	docker(f.t, &archive, "import", "-", f.id)
	f.t.Cleanup(func() { docker(f.t, nil, "rmi", f.id) })
}

// newCluster starts a control plane. Each of its nodes has a number, which is that of its pods' subnet.
func (f *fleet) newCluster(name, domain string, numbers ...int) *cluster {
	c := &cluster{controlPlane: newControlPlane(f.t, name, f.gateway()), domain: domain}
	c.start("kube-scheduler")
	c.start("kube-controller-manager", "--root-ca-file", filepath.Join(c.certDir, "apiserver.crt"), "--node-monitor-grace-period", "20s")
	for i, number := range numbers {
		nodeName := fmt.Sprint(name, "-", i)
		c.nodes = append(c.nodes, &node{name: nodeName, container: f.id + "-" + nodeName, address: fmt.Sprint(f.prefix, ".0.1", number), cluster: c})
	}
	c.apply(f.t, harness.Read("deploy/kubernetes/agent/agent.yaml"))
	// Most tests run their own agents on this host, under the roles that have just been made.
	require.NoError(f.t, c.RESTClient().Delete().AbsPath("/apis/apps/v1/namespaces/muster-system/statefulsets/muster-agent").Do(f.t.Context()).Error())
	return c
}

// dns returns the address of the cluster's CoreDNS, which runs beside its first kubelet.
func (c *cluster) dns() string { return c.nodes[0].address }

func (f *fleet) startNodes(c, other *cluster) {
	files := filepath.Dir(c.adminConfig())
	corefile := fmt.Sprintf("%s {\n bind %s\n kubernetes %[1]s {\n  kubeconfig /etc/cluster/kubeconfig\n }\n}\n%[3]s {\n bind %[2]s\n forward . %[4]s\n}\n",
		c.domain, c.dns(), other.domain, other.dns())
	require.NoError(f.t, os.WriteFile(filepath.Join(files, "Corefile"), []byte(corefile), 0o600))
	bin, err := filepath.Abs("bin")
	require.NoError(f.t, err)
	for _, n := range c.nodes {
		f.t.Cleanup(func() { n.remove(f.t) })
		docker(f.t, nil, "run", "--detach", "--name", n.container, "--hostname", n.name, "--network", f.id, "--ip", n.address,
			// That is almost --privileged, which a Docker engine that itself lacks a capability refuses.
			"--cap-add", "ALL", "--cap-drop", "SYS_RESOURCE", "--device", "/dev/kmsg:/dev/kmsg:r", "--cgroupns", "private",
			"--security-opt", "seccomp=unconfined", "--security-opt", "apparmor=unconfined", "--security-opt", "systempaths=unconfined",
			// containerd's overlays cannot lie on Docker's own.
			"--volume", "/var/lib", "--tmpfs", "/run:exec",
			"--volume", "/usr:/usr:ro", "--volume", "/etc/alternatives:/etc/alternatives:ro",
			"--volume", bin+":/muster:ro", "--volume", files+":/etc/cluster:ro",
			"--env", "NODE="+n.name, "--env", "ADDRESS="+n.address, "--env", "GATEWAY="+f.gateway(),
			"--env", fmt.Sprintf("PODS=%s.%s.0/24", f.prefix, n.address[len(n.address)-1:]),
			"--env", "REGISTRY="+f.registry.address, "--env", "DNS="+c.dns(), "--env", "DOMAIN="+c.domain,
			f.id, "/bin/bash", "-c", harness.Read("test/kubernetes/testdata/node.sh"))
	}
}

// remove deletes the container. After a failure it first shows the end of what the node's programs have said.
func (n *node) remove(t testing.TB) {
	if t.Failed() {
		said, _ := exec.Command("docker", "logs", n.container).CombinedOutput()
		logs, _ := exec.Command("docker", "exec", n.container, "sh", "-c", "tail -n 15 /var/log/*.log | cut -c 1-400").CombinedOutput()
		t.Logf("node %s:\n%s%s", n.name, said, logs)
	}
	docker(t, nil, "rm", "--force", "--volumes", n.container)
}

// shell runs a script on the node.
func (n *node) shell(t testing.TB, script string) {
	t.Helper()
	docker(t, nil, "exec", n.container, "sh", "-c", script)
}

// awaitOpen waits until the node is ready, and has no taint.
func (n *node) awaitOpen(t testing.TB) {
	t.Helper()
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	harness.Eventually(t, "node "+n.name+" takes pods", func() bool {
		stored, err := n.cluster.Nodes().Get(t.Context(), n.name, metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(stored.Status.Conditions, isReady) && len(stored.Spec.Taints) == 0
	})
}

// configure starts the kubelet again with some settings on top of its own. Its pods run on.
func (n *node) configure(t testing.TB, settings string) {
	t.Helper()
	file := "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + settings
	n.shell(t, "echo '"+file+"' >/etc/kubelet.d/test.conf && kill $(cat /run/kubelet.pid)")
}
