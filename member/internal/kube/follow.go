package kube

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-sched/muster/internal/ability"
)

// byNode names the index of pods, and of slices of devices, by their node.
const byNode = "node"

// followCluster follows the cluster's nodes and pods, and what else the agent's roles let it. It closes b.synced once all
// that was there has been seen.
func (b *Backend) followCluster() {
	b.nodes = newInformer(b.api.client, nodesResource, new(corev1.Node), viewNode, func(n *nodeView, _ bool) { b.nodesChanged(n.Name) })
	b.pods = newInformer(b.api.client, podsResource, new(corev1.Pod), b.viewPod, b.podChanged)
	addIndex(b.pods, byNode, func(p *podView) []string { return []string{p.node} })
	seen := b.run(b.nodes, b.pods)
	b.spawn(func(ctx context.Context) {
		seen = append(seen, b.followOptional(ctx)...)
		// The trials begin once the namespaces are followed, so that no change comes between the two.
		if cache.WaitForCacheSync(ctx.Done(), seen...) {
			close(b.synced)
			b.namespaceChanged.clear()
			b.watchAdmission(ctx)
		}
	})
}

// followOptional is for what the roles of the first release do not grant, and what an older Kubernetes lacks.
func (b *Backend) followOptional(ctx context.Context) (seen []cache.InformerSynced) {
	var (
		granted ability.Set
		devices *deviceCache
	)
	if b.api.mayList(ctx, b.api.client, metav1.NamespaceAll, namespacesResource) {
		viewNamespace := func(n *corev1.Namespace) *metav1.ObjectMeta { return new(identity(n)) }
		seen = b.run(newInformer(b.api.client, namespacesResource, new(corev1.Namespace), viewNamespace, func(n *metav1.ObjectMeta, _ bool) {
			if slices.Contains(b.cfg.Settings.allNamespaces(), n.Name) {
				b.namespaceChanged.notify()
			}
		}))
	}
	if b.api.mayList(ctx, b.api.devices, metav1.NamespaceAll, classesResource, slicesResource, claimsResource) {
		granted |= ability.DynamicResources
		devices = b.newDeviceCache()
		seen = append(seen, b.run(devices.classes, devices.slices, devices.claims)...)
	}
	if b.api.mayList(ctx, b.api.client, b.cfg.Settings.Namespace, eventsResource) {
		granted |= ability.Events
	}
	granted |= b.streamAbilities(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.granted, b.devices = granted, devices
	return seen
}

// run starts informers, and returns for each whether it has told of all that was there.
func (b *Backend) run(informers ...informer) (seen []cache.InformerSynced) {
	for _, i := range informers {
		b.spawn(func(ctx context.Context) { i.RunWithContext(logr.NewContextWithSlogLogger(ctx, b.cfg.Log)) })
		seen = append(seen, i.hasTold)
	}
	return seen
}

func (b *Backend) viewPod(p *corev1.Pod) *podView { return viewPod(p, b.cfg.Agent) }

// nodesChanged has the next Stock look at some nodes again. It skips the empty name.
func (b *Backend) nodesChanged(names ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range names {
		if name != "" {
			b.changedNodes[name] = true
		}
	}
}

func (b *Backend) podChanged(view *podView, removed bool) {
	b.nodesChanged(view.node)
	b.mu.Lock()
	defer b.mu.Unlock()
	tracked := b.tracked[keyOf(view)]
	if tracked != nil && view.isOwn() {
		tracked.update(view, removed)
	} else if !removed {
		b.removeIfStray(view)
	}
}

// cachedNode returns the informer's view of a node, or nil if there is no such node.
func (b *Backend) cachedNode(name string) *nodeView { return cached[*nodeView](b.nodes, name) }

// cachedPod returns the informer's view of a pod, or nil if there is no such pod.
func (b *Backend) cachedPod(namespace, name string) *podView {
	return cached[*podView](b.pods, namespace+"/"+name)
}
