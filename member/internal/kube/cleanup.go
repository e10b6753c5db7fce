package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// removeIfStray is for a pod that no worker tracks, and removes the pod if it is this agent's. Then an earlier run of the
// agent prepared it and did not start it, or a call that seemed to fail has made it after all.
func (b *Backend) removeIfStray(view *podView) {
	if !view.isOwn() {
		return
	}
	removedAlready := view.DeletionTimestamp != nil && !slices.Contains(view.Finalizers, finalizer)
	if removedAlready {
		return
	}
	b.spawn(func(ctx context.Context) {
		retryForever(ctx, b.cfg.Log, "remove pod "+view.Name, func() error { return b.api.removePod(ctx, view) })
	})
}

// removeStrayServices deletes the services that the agent's earlier runs left, and that no piece needs.
func (b *Backend) removeStrayServices(ctx context.Context) {
	selector := agentLabel + "=" + b.cfg.Agent
	for _, namespace := range b.cfg.Settings.allNamespaces() {
		retryForever(ctx, b.cfg.Log, "remove old services", func() error {
			b.servicesMu.Lock()
			defer b.servicesMu.Unlock()
			return b.api.deleteServices(ctx, namespace, selector, b.needs)
		})
	}
}

// needs reports whether any piece needs a service of this agent's.
func (b *Backend) needs(service *corev1.Service) bool {
	if subdomain := service.Labels[subdomainLabel]; subdomain != "" {
		return len(b.workersIn(service.Namespace, subdomain)) > 0
	}
	// Any other has the key of its piece's first pod.
	return b.isTracked(keyOf(service))
}

func (b *Backend) isTracked(key podKey) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tracked[key] != nil
}

// Uninstall deletes the pods and services that any agent has made in the settings' namespaces, and counts the pods.
func Uninstall(ctx context.Context, s Settings) (removed int, err error) {
	s = s.withDefaults()
	a, err := connect(s)
	if err != nil {
		return 0, err
	}
	keepNone := func(*corev1.Service) bool { return false }
	for _, namespace := range s.allNamespaces() {
		count, podsErr := a.removeAllAgentsPods(ctx, namespace)
		removed += count
		servicesErr := a.deleteServices(ctx, namespace, agentLabel, keepNone)
		if err := cmp.Or(podsErr, servicesErr); err != nil {
			return removed, fmt.Errorf("namespace %s: %w", namespace, err)
		}
	}
	return removed, nil
}

// removeAllAgentsPods removes the pods that any agent has made in a namespace, up to the first error.
func (a *api) removeAllAgentsPods(ctx context.Context, namespace string) (removed int, err error) {
	var list corev1.PodList
	if err := a.list(ctx, podsResource, namespace, agentLabel, &list); err != nil {
		return 0, err
	}
	for i := range list.Items {
		if err := a.removePod(ctx, &list.Items[i]); err != nil {
			return removed, err
		}
		removed++
	}
	return removed, nil
}
