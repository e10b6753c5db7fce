package kube

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// A permission is the right to use one verb on one resource.
type permission struct {
	verb      string
	resource  string // such as "pods" or "pods/log"
	namespace string // empty for the whole cluster
}

func (p permission) String() string {
	text := p.verb + " " + p.resource
	switch {
	case p.namespace != "":
		return text + " in namespace " + p.namespace
	case p.resource == nodesResource: // Nodes are in no namespace.
		return text
	default:
		return text + " in all namespaces"
	}
}

// neededPermissions lists all that an agent does, given the namespaces that its pods go to.
func neededPermissions(namespaces []string) []permission {
	var needed []permission
	add := func(namespace, resource string, verbs ...string) {
		for _, verb := range verbs {
			needed = append(needed, permission{verb: verb, resource: resource, namespace: namespace})
		}
	}
	add("", nodesResource, "list", "watch")
	add("", podsResource, "list", "watch")
	for _, namespace := range namespaces {
		add(namespace, podsResource, "get", "create", "patch", "delete")
		add(namespace, podsResource+"/log", "get")
		add(namespace, servicesResource, "get", "list", "create", "delete")
	}
	return needed
}

// watchPermissions asks which permissions the agent lacks, until ctx ends. It asks at the start and after any call that
// was forbidden, and then keeps asking until none is missing.
func (a *api) watchPermissions(ctx context.Context, namespaces []string) {
	needed := neededPermissions(namespaces)
	for {
		missing, err := a.missingPermissions(ctx, needed)
		allGranted := len(missing) == 0 && err == nil
		if allGranted {
			a.health.setPermissionProblem("")
		} else if len(missing) > 0 {
			a.health.setPermissionProblem("the agent may not " + strings.Join(missing, ", ") + "; grant that in its roles")
		}
		if cancelled := sleep(ctx, longestPause); cancelled != nil {
			return
		}
		if allGranted {
			select {
			case <-a.health.forbidden:
			case <-ctx.Done():
			}
		}
	}
}

// missingPermissions names the permissions that the agent lacks. After an error it returns those that it has found so far.
func (a *api) missingPermissions(ctx context.Context, needed []permission) ([]string, error) {
	var missing []string
	for _, p := range needed {
		granted, err := a.isGranted(ctx, p)
		if err != nil {
			return missing, err
		}
		if !granted {
			missing = append(missing, p.String())
		}
	}
	return missing, nil
}

func (a *api) isGranted(ctx context.Context, p permission) (bool, error) {
	resource, subresource, _ := strings.Cut(p.resource, "/")
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Namespace:   p.namespace,
		Verb:        p.verb,
		Resource:    resource,
		Subresource: subresource,
	}
	request := a.client.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Body(review)
	if err := a.call(ctx, request, review); err != nil {
		return false, err
	}
	return review.Status.Allowed, nil
}
