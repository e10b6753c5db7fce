package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const pods, services = "pods", "services"

var errTaken = errors.New("someone else's object has its name")

type object interface {
	runtime.Object
	metav1.Object
}

func at(request *rest.Request, resource string, o metav1.Object) *rest.Request {
	return request.Namespace(o.GetNamespace()).Resource(resource).Name(o.GetName())
}

// create makes an object, or finds that an earlier call for the same piece has. Either way, into gets what is stored.
func (a *api) create(ctx context.Context, resource string, o, into object) error {
	err := a.call(ctx, a.Post().Namespace(o.GetNamespace()).Resource(resource).Body(o), into)
	if apierrors.IsAlreadyExists(err) {
		err = a.call(ctx, at(a.Get(), resource, o), into)
		if err == nil && (into.GetLabels()[agentLabel] != o.GetLabels()[agentLabel] || keyOf(into) != keyOf(o)) {
			return errTaken
		}
	}
	return err
}

type patch map[string]any

// patchPod applies only to the pod with that UID, since the UID cannot change.
func (a *api) patchPod(ctx context.Context, p metav1.Object, metadata, spec patch) error {
	metadata["uid"] = p.GetUID()
	body, _ := json.Marshal(patch{"metadata": metadata, "spec": spec}) // it holds only text
	return a.call(ctx, at(a.Patch(types.StrategicMergePatchType), pods, p).Body(body), nil)
}

// delete reports whether the object is no longer there at all. Grace is nil for the object's own.
func (a *api) delete(ctx context.Context, resource string, o metav1.Object, grace *int64) (absent bool, err error) {
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(o.GetUID())), GracePeriodSeconds: grace}
	err = a.call(ctx, at(a.Delete(), resource, o).Body(options), nil)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return true, nil
	}
	return false, err
}

// discard deletes a pod, and lets it go once its containers have stopped.
func (a *api) discard(ctx context.Context, p metav1.Object) error {
	if p.GetDeletionTimestamp() == nil {
		if absent, err := a.delete(ctx, pods, p, nil); absent || err != nil {
			return err
		}
	}
	if !slices.Contains(p.GetFinalizers(), finalizer) {
		return nil
	}
	err := a.patchPod(ctx, p, patch{"$deleteFromPrimitiveList/finalizers": []string{finalizer}}, patch{})
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return err
}

// insist is persist for what must happen sooner or later.
func (b *Backend) insist(ctx context.Context, what string, try func() error) {
	told := false
	_ = persist(ctx, func(err error) bool { // it fails only when the agent ends, and the next run takes over
		if !told && ctx.Err() == nil {
			b.Log.Warn("cannot "+what+"; still trying", "error", err)
		}
		told = true
		return false
	}, try)
}

// deleteServices deletes those of a namespace that match a selector and are not in use.
func (a *api) deleteServices(ctx context.Context, namespace, selector string, inUse func(podKey) bool) error {
	var list corev1.ServiceList
	err := a.call(ctx, a.Get().Namespace(namespace).Resource(services).Param("labelSelector", selector), &list)
	for _, service := range list.Items {
		if !inUse(keyOf(&service)) {
			_, failed := a.delete(ctx, services, &service, nil)
			err = cmp.Or(err, failed)
		}
	}
	return err
}

// sweepServices deletes those that an earlier run left. A service is named after its piece's first pod.
func (b *Backend) sweepServices(ctx context.Context) {
	for _, namespace := range b.namespaces() {
		b.insist(ctx, "remove old services", func() error {
			return b.api.deleteServices(ctx, namespace, agentLabel+"="+b.Agent, func(key podKey) bool {
				b.mu.Lock()
				defer b.mu.Unlock()
				return b.members[key] != nil
			})
		})
	}
}

// Uninstall deletes the pods and services that any agent has made in the settings' namespaces, and counts the pods.
func Uninstall(ctx context.Context, s Settings) (removed int, err error) {
	a, err := connect(&s)
	if err != nil {
		return 0, err
	}
	for _, namespace := range s.namespaces() {
		var list corev1.PodList
		err := a.call(ctx, a.Get().Namespace(namespace).Resource(pods).Param("labelSelector", agentLabel), &list)
		for i := 0; i < len(list.Items) && err == nil; i++ {
			if err = a.discard(ctx, &list.Items[i]); err == nil {
				removed++
			}
		}
		if err = cmp.Or(err, a.deleteServices(ctx, namespace, agentLabel, func(podKey) bool { return false })); err != nil {
			return removed, fmt.Errorf("namespace %s: %w", namespace, err)
		}
	}
	return removed, nil
}
