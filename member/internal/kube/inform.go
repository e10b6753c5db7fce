package kube

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// byNode names the pod informer's index of pods by the node that they are bound to.
const byNode = "node"

// startInformers follows the cluster's nodes and pods, and closes b.synced once all that were there have been seen.
func (b *Backend) startInformers() {
	var nodesSeen, podsSeen cache.InformerSynced
	b.nodeInformer, nodesSeen = newInformer(b.api, nodesResource, new(corev1.Node), viewNode, b.nodeChanged)
	b.podInformer, podsSeen = newInformer(b.api, podsResource, new(corev1.Pod), b.viewPod, b.podChanged)
	_ = b.podInformer.AddIndexers(cache.Indexers{byNode: nodeOfPod}) // This fails only once the informer has stopped.

	for _, informer := range []cache.SharedIndexInformer{b.nodeInformer, b.podInformer} {
		b.spawn(func(ctx context.Context) {
			informer.RunWithContext(logr.NewContextWithSlogLogger(ctx, b.cfg.Log))
		})
	}
	b.spawn(func(ctx context.Context) {
		if cache.WaitForCacheSync(ctx.Done(), nodesSeen, podsSeen) {
			close(b.synced)
		}
	})
}

func nodeOfPod(stored any) ([]string, error) {
	view, _ := stored.(*podView)
	return []string{view.node}, nil
}

func (b *Backend) viewPod(p *corev1.Pod) *podView { return viewPod(p, b.cfg.Agent) }

func (b *Backend) nodeChanged(view *nodeView, _ bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changedNodes[view.Name] = true
}

func (b *Backend) podChanged(view *podView, removed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if view.node != "" {
		b.changedNodes[view.node] = true
	}
	tracked := b.tracked[keyOf(view)]
	if tracked != nil && view.isOwn() {
		tracked.update(view, removed)
	} else if !removed {
		b.removeIfStray(view)
	}
}

// cachedNode returns the informer's view of a node, or nil if there is no such node.
func (b *Backend) cachedNode(name string) *nodeView {
	stored, _, _ := b.nodeInformer.GetStore().GetByKey(name) // A store in memory does not fail.
	view, _ := stored.(*nodeView)
	return view
}

// cachedPod returns the informer's view of a pod, or nil if there is no such pod.
func (b *Backend) cachedPod(namespace, name string) *podView {
	stored, _, _ := b.podInformer.GetStore().GetByKey(namespace + "/" + name) // A store in memory does not fail.
	view, _ := stored.(*podView)
	return view
}

// cachedPodsOn returns the informer's views of the pods that are bound to a node.
func (b *Backend) cachedPodsOn(node string) []*podView {
	stored, _ := b.podInformer.GetIndexer().ByIndex(byNode, node) // This fails only for an unknown index.
	views := make([]*podView, len(stored))
	for i := range stored {
		views[i], _ = stored[i].(*podView)
	}
	return views
}

// newInformer follows all objects of the example's type, and keeps only a view of each. It calls changed with each view
// that is new or removed. The second result reports whether changed has been told of all the objects of the first list.
func newInformer[Object runtime.Object, View metav1.Object](
	a *api,
	resource string,
	example Object,
	toView func(Object) View,
	changed func(view View, removed bool),
) (cache.SharedIndexInformer, cache.InformerSynced) {
	informer := cache.NewSharedIndexInformer(newListWatch(a, resource), example, 0, cache.Indexers{})
	// Neither of these calls can fail before the informer has started.
	_ = informer.SetTransform(func(item any) (any, error) {
		if whole, ok := item.(Object); ok {
			return toView(whole), nil
		}
		return item, nil
	})
	handler, _ := informer.AddEventHandler(newEventHandler(changed))
	return informer, handler.HasSynced
}

// newListWatch never takes its list from the API server's cache, since a stale list could miss a pod that runs.
func newListWatch(a *api, resource string) *cache.ListWatch {
	source := cache.NewListWatchFromClient(a.client, resource, metav1.NamespaceAll, fields.Everything())
	list := source.ListWithContextFunc
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		options.ResourceVersion = ""
		return list(ctx, options)
	}
	return source
}

func newEventHandler[View metav1.Object](changed func(view View, removed bool)) cache.ResourceEventHandler {
	tell := func(item any, removed bool) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if view, ok := item.(View); ok {
			changed(view, removed)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { tell(item, false) },
		DeleteFunc: func(item any) { tell(item, true) },
		UpdateFunc: func(before, after any) {
			// After a gap in the watch, another object may have the name.
			if uidOf(before) != uidOf(after) {
				tell(before, true)
			}
			tell(after, false)
		},
	}
}

func uidOf(view any) types.UID {
	return view.(metav1.Object).GetUID() //nolint:forcetypeassert // Every view embeds an ObjectMeta.
}
