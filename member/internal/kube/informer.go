package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// An informer follows all objects of one type, and keeps only a view of each.
type informer struct {
	cache.SharedIndexInformer
	// hasTold reports whether its caller has been told of all the objects of the first list.
	hasTold cache.InformerSynced
}

// newInformer returns one for the example's type, which is yet to be run. It calls changed with each view that is new or
// removed.
func newInformer[Object runtime.Object, View metav1.Object](
	client rest.Interface,
	resource string,
	example Object,
	toView func(Object) View,
	changed func(view View, removed bool),
) informer {
	shared := cache.NewSharedIndexInformer(newListWatch(client, resource), example, 0, cache.Indexers{})
	// Neither of these calls can fail before the informer has started.
	_ = shared.SetTransform(func(item any) (any, error) {
		if whole, ok := item.(Object); ok {
			return toView(whole), nil
		}
		return item, nil
	})
	handler, _ := shared.AddEventHandler(newEventHandler(changed))
	return informer{SharedIndexInformer: shared, hasTold: handler.HasSynced}
}

// onReplace has an informer that is yet to be run call a function with each view that a later one replaces.
func onReplace[View any](i informer, replaced func(View)) {
	_, _ = i.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, _ any) { // This fails only once it has stopped.
		view, _ := before.(View)
		replaced(view)
	}})
}

// addIndex gives an informer that is yet to be run an index of its views.
func addIndex[View any](i informer, name string, keys func(View) []string) {
	_ = i.AddIndexers(cache.Indexers{name: func(stored any) ([]string, error) { // This fails only once it has stopped.
		view, _ := stored.(View)
		return keys(view), nil
	}})
}

// indexed returns the views that have a key in an index.
func indexed[View any](i informer, index, key string) []View {
	stored, _ := i.GetIndexer().ByIndex(index, key) // This fails only for an unknown index.
	views := make([]View, len(stored))
	for i := range stored {
		views[i], _ = stored[i].(View)
	}
	return views
}

// cached returns the view that has a key, or the zero value.
func cached[View any](i informer, key string) View {
	stored, _, _ := i.GetStore().GetByKey(key) // A store in memory does not fail.
	view, _ := stored.(View)
	return view
}

// newListWatch never takes its list from the API server's cache, since a stale list could miss a pod that runs.
func newListWatch(client rest.Interface, resource string) *cache.ListWatch {
	source := cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything())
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
