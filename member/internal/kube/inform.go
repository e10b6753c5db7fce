package kube

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

const byNode = "node"

func (b *Backend) inform() {
	var nodesTold, podsTold cache.InformerSynced
	b.nodes, nodesTold = informer(b.api, "nodes", viewNode, func(n *nodeView, _ bool) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dirty[n.Name] = true
	})
	b.pods, podsTold = informer(b.api, pods, b.viewPod, b.podChanged)
	_ = b.pods.AddIndexers(cache.Indexers{byNode: func(o any) ([]string, error) { // it fails only once the informer has stopped
		p, _ := o.(*podView)
		return []string{p.node}, nil
	}})
	for _, i := range []cache.SharedIndexInformer{b.nodes, b.pods} {
		b.spawn(func(ctx context.Context) { i.RunWithContext(logr.NewContextWithSlogLogger(ctx, b.Log)) })
	}
	b.spawn(func(ctx context.Context) {
		if cache.WaitForCacheSync(ctx.Done(), nodesTold, podsTold) {
			close(b.synced)
		}
	})
}

// informer follows all objects of a kind, and tells of each view that is new or removed.
func informer[O any, V any, P interface {
	*O
	runtime.Object
}](a *api, resource string, view func(P) *V, changed func(v *V, removed bool),
) (cache.SharedIndexInformer, cache.InformerSynced) {
	source := cache.NewListWatchFromClient(a, resource, metav1.NamespaceAll, fields.Everything())
	list := source.ListWithContextFunc
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		options.ResourceVersion = "" // a stale list could miss a pod that runs
		return list(ctx, options)
	}
	i := cache.NewSharedIndexInformer(source, P(new(O)), 0, cache.Indexers{})
	_ = i.SetTransform(func(o any) (any, error) { // these fail only once it has started
		if whole, ok := o.(P); ok {
			return view(whole), nil
		}
		return o, nil
	})
	tell := func(o any, removed bool) {
		if last, ok := o.(cache.DeletedFinalStateUnknown); ok {
			o = last.Obj
		}
		if v, ok := o.(*V); ok {
			changed(v, removed)
		}
	}
	handler, _ := i.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { tell(o, false) },
		DeleteFunc: func(o any) { tell(o, true) },
		UpdateFunc: func(old, o any) {
			// After a gap in the watch, another object may have the name.
			if before, after := old.(metav1.Object), o.(metav1.Object); before.GetUID() != after.GetUID() { //nolint:forcetypeassert // Both are views.
				tell(old, true)
			}
			tell(o, false)
		},
	})
	return i, handler.HasSynced
}

func (b *Backend) podChanged(p *podView, removed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.node != "" {
		b.dirty[p.node] = true
	}
	switch m := b.members[keyOf(p)]; {
	case p.status != nil && m != nil:
		m.see(p, removed)
	case !removed:
		b.dropStray(p)
	}
}

// dropStray removes a pod that no run has, if it is the agent's. An earlier run of the agent prepared it and did not start
// it, or a call that seemed to fail has made it after all.
func (b *Backend) dropStray(p *podView) {
	if p.status != nil && (p.DeletionTimestamp == nil || slices.Contains(p.Finalizers, finalizer)) {
		b.spawn(func(ctx context.Context) {
			b.insist(ctx, "remove pod "+p.Name, func() error { return b.api.discard(ctx, p) })
		})
	}
}
