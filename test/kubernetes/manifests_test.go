//go:build kubernetes

package kubernetes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-sched/muster/test/internal/harness"
)

// This follows docs/kubernetes.md, in a cluster that has no storage class and no load balancer.
func theShippedManifestsRunAJob(t *testing.T, f *fleet) {
	east, image := f.east, f.loadMusterImage(t)
	for i := range 4 {
		east.addVolume(t, fmt.Sprint("volume-", i))
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("deploy/kubernetes")))
	harness.NewUser(t).Must("setup", "--broker", "broker-1.broker.muster.svc,broker-2.broker.muster.svc,broker-3.broker.muster.svc",
		"--nats", "nats.muster.svc", "--etcd", "etcd.muster.svc", "--out", dir+"/brokers/site", "--at", "/etc/muster")

	t.Log("the brokers start before NATS and etcd")
	servers := map[string]*unstructured.Unstructured{}
	for _, o := range kustomize(t, dir+"/brokers", image) {
		if o.GetKind() == "Deployment" {
			servers[o.GetName()] = o
		} else {
			east.applyObject(t, o)
		}
	}
	for _, server := range []struct{ name, complaint string }{{"nats", "NATS is not there"}, {"etcd", "cannot reach etcd"}} {
		for i := range 3 {
			harness.Eventually(t, "a broker waits for "+server.name, func() bool {
				said, _ := east.Pods("muster").GetLogs(fmt.Sprint("broker-", i+1), new(corev1.PodLogOptions)).DoRaw(t.Context())
				return strings.Contains(string(said), server.complaint)
			})
		}
		east.applyObject(t, servers[server.name])
	}
	east.awaitReady(t, "muster", 5)

	admin := harness.NewUser(t).Using(east.musterBeside(t, "broker-1"))
	east.apply(t, admin.Must("join", "east", "-o", "kubernetes", "--image", image))
	east.awaitReady(t, "muster-system", 1)
	require.Equal(t, "rank 0 of 1 in east\n", admin.Must("run", "--image", "images.test/shell:1", "--cpu", "10m", "--", "sh", "-c", "echo rank $RANK of $WORLD_SIZE in $MUSTER_CLUSTER"))
	require.Regexp(t, `Images,PodOptions,Events,DynamicResources\b.*Workdirs,Exec,PortForward`, admin.Must("get", "clusters", "-o", "wide"))

	t.Log("the agent's own image unpacks a workdir for an image that has no tar")
	for _, n := range east.nodes { // The admin's program runs on one of them.
		n.shell(t, "mkdir -p /var/lib/code && echo shipped > /var/lib/code/note")
	}
	require.Equal(t, "shipped\n", admin.Must("run", "--image", "images.test/bare:1", "--cpu", "10m", "--workdir", "/var/lib/code", "/bin/cat", "note"))
	east.awaitReady(t, "muster", 5)

	t.Log("the agent's Kustomization has the same objects")
	require.NoError(t, os.WriteFile(dir+"/agent/join.json", []byte("{}"), 0o600))
	built := kustomize(t, dir+"/agent", image)
	require.Len(t, built, len(objectsOf(t, admin.Must("join", "east", "-o", "kubernetes"))))
	isAgent := func(o *unstructured.Unstructured) bool { return o.GetKind() == "StatefulSet" }
	require.Equal(t, 2, strings.Count(fmt.Sprint(built[slices.IndexFunc(built, isAgent)]), image), "it is the helper's image too")

	// Idle brokers would slow the other tests down.
	for _, namespace := range []string{"muster", "muster-system"} {
		require.NoError(t, east.RESTClient().Delete().AbsPath("/apis/apps/v1/namespaces", namespace, "statefulsets").Do(t.Context()).Error())
	}
}

// loadMusterImage builds the shipped image, and gives it to east's nodes.
func (f *fleet) loadMusterImage(t *testing.T) string {
	image := "images.test/" + f.id + ":1"
	out, err := exec.Command("make", "image", "IMAGE="+image).CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Cleanup(func() { docker(t, nil, "rmi", image) })
	archive := docker(t, nil, "save", image)
	for _, n := range f.east.nodes {
		docker(t, strings.NewReader(archive), "exec", "--interactive", n.container, "ctr", "--namespace", "k8s.io", "images", "import", "-")
	}
	return image
}

func (c *cluster) addVolume(t *testing.T, name string) {
	for _, n := range c.nodes {
		n.shell(t, "mkdir -m 777 /var/lib/volumes/"+name)
	}
	c.apply(t, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
		spec: {capacity: {storage: 20Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/lib/volumes/%[1]s}}}`, name))
}

// kustomize names the image in a folder's Kustomization, as its first line tells an admin to, and builds that.
func kustomize(t *testing.T, dir, image string) []*unstructured.Unstructured {
	file := filepath.Join(dir, "kustomization.yaml")
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(harness.Read(file), "newName: muster", "newName: '"+image+"'", 1)), 0o600))
	built, err := exec.Command("bin/kubernetes/kustomize", "build", dir).Output()
	require.NoError(t, err)
	return objectsOf(t, string(built))
}

// awaitReady waits until a namespace has so many pods, and all are ready. None may ever have crashed.
func (c *cluster) awaitReady(t *testing.T, namespace string, count int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " pods are ready in ", namespace), func() bool {
		list, err := c.Pods(namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		ready := 0
		for _, p := range list.Items {
			for _, container := range p.Status.ContainerStatuses {
				if container.RestartCount > 0 {
					said, _ := c.Pods(namespace).GetLogs(p.Name, &corev1.PodLogOptions{Previous: true}).DoRaw(t.Context())
					require.FailNow(t, p.Name+" has crashed", "%s", said)
				}
				if container.Ready {
					ready++
				}
			}
		}
		return ready == count
	})
}

// musterBeside returns a program that runs muster on a broker's node, with the admin's config from that broker's volume.
func (c *cluster) musterBeside(t *testing.T, broker string) harness.Program {
	pod, err := c.Pods("muster").Get(t.Context(), broker, metav1.GetOptions{})
	require.NoError(t, err)
	claim, err := c.PersistentVolumeClaims("muster").Get(t.Context(), "data-"+broker, metav1.GetOptions{})
	require.NoError(t, err)
	n := c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == pod.Spec.NodeName })]
	config := "/var/lib/volumes/" + claim.Spec.VolumeName + "/broker/client.yaml"
	path := harness.Write(t, "muster", fmt.Sprintf("#!/bin/sh\nexec docker exec --env MUSTER_CONFIG=%s %s /muster/test/muster \"$@\"\n", config, n.container))
	require.NoError(t, os.Chmod(path, 0o700))
	return harness.Program(path)
}
