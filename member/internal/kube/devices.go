package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// With dynamic resource allocation, a node's devices are in ResourceSlices and not in its allocatable. A pod can still ask for
// them as for nvidia.com/gpu, if a DeviceClass has that as its extendedResourceName. This file counts such devices.

// The names of resources in the API server's paths.
const (
	classesResource = "deviceclasses"
	slicesResource  = "resourceslices"
	claimsResource  = "resourceclaims"
)

// byPool names the index of slices and of claims by the pools that their devices are in.
const byPool = "pool"

// A deviceCache follows the cluster's classes, slices and claims.
type deviceCache struct {
	classes, slices, claims informer
}

type classView struct {
	metav1.ObjectMeta
	resource corev1.ResourceName // empty if it has none
	selector deviceSelector
	problem  error // why its selectors cannot be read
}

type sliceView struct {
	metav1.ObjectMeta
	node       string // empty unless one node has all its devices
	pool       string
	generation int64 // of the pool
	devices    []device
}

// A claimView has the devices that are allocated to a claim, by pool. It has none if the claim stands for a pod's requests,
// since those are counted.
type claimView struct {
	metav1.ObjectMeta
	devices map[string][]string
}

func identity(o metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: o.GetNamespace(), Name: o.GetName(), ResourceVersion: o.GetResourceVersion(), UID: o.GetUID(),
		CreationTimestamp: o.GetCreationTimestamp(),
	}
}

func poolOf(driver, pool string) string { return driver + "/" + pool }

func viewClass(c *resourcev1.DeviceClass) *classView {
	view := &classView{ObjectMeta: identity(c)}
	if name := c.Spec.ExtendedResourceName; name != nil {
		view.resource = corev1.ResourceName(*name)
		view.selector, view.problem = compileSelectors(c.Spec.Selectors)
	}
	return view
}

func viewSlice(s *resourcev1.ResourceSlice) *sliceView {
	view := &sliceView{ObjectMeta: identity(s), pool: poolOf(s.Spec.Driver, s.Spec.Pool.Name), generation: s.Spec.Pool.Generation}
	if s.Spec.NodeName == nil {
		return view
	}
	view.node = *s.Spec.NodeName
	keepsPodsOff := func(t resourcev1.DeviceTaint) bool { return t.Effect != resourcev1.DeviceTaintEffectNone }
	for _, d := range s.Spec.Devices {
		if !slices.ContainsFunc(d.Taints, keepsPodsOff) {
			view.devices = append(view.devices, describeDevice(s.Spec.Driver, d))
		}
	}
	return view
}

func viewClaim(c *resourcev1.ResourceClaim) *claimView {
	view := &claimView{ObjectMeta: identity(c)}
	if _, isOfRequests := c.Annotations[resourcev1.ExtendedResourceClaimAnnotation]; isOfRequests || c.Status.Allocation == nil {
		return view
	}
	view.devices = map[string][]string{}
	for _, result := range c.Status.Allocation.Devices.Results {
		if onlyWatches := result.AdminAccess != nil && *result.AdminAccess; !onlyWatches {
			pool := poolOf(result.Driver, result.Pool)
			view.devices[pool] = append(view.devices[pool], result.Device)
		}
	}
	return view
}

// newDeviceCache returns one whose informers are yet to be run.
func (b *Backend) newDeviceCache() *deviceCache {
	d, client := new(deviceCache), b.api.devices
	classChanged := func(*classView, bool) { b.nodesChanged(d.slices.GetIndexer().ListIndexFuncValues(byNode)...) }
	d.classes = newInformer(client, classesResource, new(resourcev1.DeviceClass), viewClass, classChanged)

	d.slices = newInformer(client, slicesResource, new(resourcev1.ResourceSlice), viewSlice, func(s *sliceView, _ bool) { b.nodesChanged(s.node) })
	addIndex(d.slices, byNode, func(s *sliceView) []string { return []string{s.node} })
	addIndex(d.slices, byPool, func(s *sliceView) []string { return []string{s.pool} })

	claimChanged := func(c *claimView) {
		for pool := range c.devices {
			for _, s := range indexed[*sliceView](d.slices, byPool, pool) {
				b.nodesChanged(s.node)
			}
		}
	}
	d.claims = newInformer(client, claimsResource, new(resourcev1.ResourceClaim), viewClaim, func(c *claimView, _ bool) { claimChanged(c) })
	onReplace(d.claims, claimChanged) // A claim that has given its devices back no longer says which they were.
	addIndex(d.claims, byPool, func(c *claimView) []string { return slices.Collect(maps.Keys(c.devices)) })
	return d
}

// namedClasses returns the class that counts for each extended resource. Of several, Kubernetes takes the newest. The cache
// may be nil.
func (d *deviceCache) namedClasses() (classes []*classView) {
	if d == nil {
		return nil
	}
	for _, stored := range d.classes.GetStore().List() {
		if class, _ := stored.(*classView); class.resource != "" {
			classes = append(classes, class)
		}
	}
	slices.SortFunc(classes, func(a, b *classView) int {
		return cmp.Or(cmp.Compare(a.resource, b.resource), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return slices.CompactFunc(classes, func(a, b *classView) bool { return a.resource == b.resource })
}

// classProblem says which class's devices go uncounted, if any do.
func classProblem(classes []*classView) string {
	for _, class := range classes {
		if class.problem != nil {
			return fmt.Sprintf("the agent does not count %s, since it cannot read the selectors of DeviceClass %s: %.200s",
				class.resource, class.Name, class.problem)
		}
	}
	return ""
}

// count returns how many devices of each class a node has, and how many of those are allocated to claims.
func (d *deviceCache) count(node string, classes []*classView) (all, claimed corev1.ResourceList) {
	all, claimed = corev1.ResourceList{}, corev1.ResourceList{}
	for _, class := range classes {
		var total, taken int64
		for _, s := range indexed[*sliceView](d.slices, byNode, node) {
			if class.problem != nil || d.isOutdated(s) {
				continue
			}
			for _, device := range s.devices {
				if !class.selector.matches(device) {
					continue
				}
				total++
				if d.isClaimed(s.pool, device.name) {
					taken++
				}
			}
		}
		if total > 0 {
			all[class.resource] = *resource.NewQuantity(total, resource.DecimalSI)
			claimed[class.resource] = *resource.NewQuantity(taken, resource.DecimalSI)
		}
	}
	return all, claimed
}

// isOutdated reports whether a driver has begun to publish a later generation of a slice's pool.
func (d *deviceCache) isOutdated(s *sliceView) bool {
	return slices.ContainsFunc(indexed[*sliceView](d.slices, byPool, s.pool), func(other *sliceView) bool { return other.generation > s.generation })
}

func (d *deviceCache) isClaimed(pool, name string) bool {
	return slices.ContainsFunc(indexed[*claimView](d.claims, byPool, pool), func(c *claimView) bool { return slices.Contains(c.devices[pool], name) })
}
