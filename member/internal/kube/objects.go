package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// The names of resources in the API server's paths.
const (
	eventsResource     = "events"
	namespacesResource = "namespaces"
	nodesResource      = "nodes"
	podsResource       = "pods"
	servicesResource   = "services"
)

var errNameTaken = errors.New("someone else's object has its name")

type object interface {
	runtime.Object
	metav1.Object
}

// forObject points a request at one object.
func forObject(request *rest.Request, resource string, o metav1.Object) *rest.Request {
	return request.Namespace(o.GetNamespace()).Resource(resource).Name(o.GetName())
}

// create makes an object, or finds that an earlier call for the same piece has made it. Either way it reads the API
// server's copy into stored.
func (a *api) create(ctx context.Context, resource string, wanted, stored object) error {
	request := a.client.Post().Namespace(wanted.GetNamespace()).Resource(resource).Body(wanted)
	err := a.call(ctx, request, stored)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := a.call(ctx, forObject(a.client.Get(), resource, wanted), stored); err != nil {
		return err
	}
	sameAgent := stored.GetLabels()[agentLabel] == wanted.GetLabels()[agentLabel]
	if !sameAgent || keyOf(stored) != keyOf(wanted) {
		return errNameTaken
	}
	return nil
}

// list reads the objects of a namespace that match a label selector.
func (a *api) list(ctx context.Context, resource, namespace, selector string, into runtime.Object) error {
	request := a.client.Get().Namespace(namespace).Resource(resource).Param("labelSelector", selector)
	return a.call(ctx, request, into)
}

// A patch is a part of a strategic merge patch.
type patch map[string]any

// patchPod never changes a later pod of the same name: the patch holds the pod's UID, and a UID cannot change.
func (a *api) patchPod(ctx context.Context, p metav1.Object, metadata, spec patch) error {
	metadata["uid"] = p.GetUID()
	body, _ := json.Marshal(patch{"metadata": metadata, "spec": spec}) // A patch holds only text, so it always encodes.
	request := forObject(a.client.Patch(types.StrategicMergePatchType), podsResource, p).Body(body)
	return a.call(ctx, request, nil)
}

// delete asks for an object's deletion, and reports whether the object was gone already. Without graceSeconds, the
// object's own grace period holds.
func (a *api) delete(ctx context.Context, resource string, o metav1.Object, graceSeconds *int64) (absent bool, err error) {
	options := &metav1.DeleteOptions{
		Preconditions:      metav1.NewUIDPreconditions(string(o.GetUID())),
		GracePeriodSeconds: graceSeconds,
	}
	err = a.call(ctx, forObject(a.client.Delete(), resource, o).Body(options), nil)
	// A conflict means that the name has passed to an object with another UID.
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return true, nil
	}
	return false, err
}

// removePod deletes a pod and takes Muster's finalizer off it, so that the pod goes once its containers have stopped.
func (a *api) removePod(ctx context.Context, p metav1.Object) error {
	if p.GetDeletionTimestamp() == nil {
		absent, err := a.delete(ctx, podsResource, p, nil)
		if absent || err != nil {
			return err
		}
	}
	if !slices.Contains(p.GetFinalizers(), finalizer) {
		return nil
	}
	dropFinalizer := patch{"$deleteFromPrimitiveList/finalizers": []string{finalizer}}
	err := a.patchPod(ctx, p, dropFinalizer, patch{})
	// The patch is invalid if the name has passed to a pod with another UID.
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return err
}

// deleteServices deletes the services of a namespace that match a selector, but for those to keep. It goes on after an
// error, and returns the first.
func (a *api) deleteServices(ctx context.Context, namespace, selector string, keep func(*corev1.Service) bool) error {
	var list corev1.ServiceList
	firstErr := a.list(ctx, servicesResource, namespace, selector, &list)
	for _, service := range list.Items {
		if keep(&service) {
			continue
		}
		_, err := a.delete(ctx, servicesResource, &service, nil)
		firstErr = cmp.Or(firstErr, err)
	}
	return firstErr
}
