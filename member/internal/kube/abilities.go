package kube

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
)

// A trial that has told nothing is made again after a pause, which doubles up to this.
const longestTrialPause = 10 * time.Minute

// trials change a plain pod into one that needs an ability.
var trials = map[ability.Set]func(*corev1.PodSpec){
	ability.HostPaths: func(spec *corev1.PodSpec) {
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/scratch"}}
		spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: source}}
	},
	ability.Capabilities: func(spec *corev1.PodSpec) {
		added := &corev1.Capabilities{Add: []corev1.Capability{"IPC_LOCK"}}
		spec.Containers[0].SecurityContext = &corev1.SecurityContext{Capabilities: added}
	},
}

// Abilities returns what the agent can do in this cluster, as far as it knows by now.
func (b *Backend) Abilities() *logv1.Abilities {
	b.mu.Lock()
	defer b.mu.Unlock()
	return (ability.AnyBackend | ability.Images | ability.PodOptions | b.granted | b.admitted).Message()
}

// streamAbilities returns those that rest on streams to pods, as far as the agent's roles and its operator allow them.
func (b *Backend) streamAbilities(ctx context.Context) (able ability.Set) {
	mayStream := func(subresource string) bool {
		var (
			needed  []permission
			missing []string
		)
		for _, namespace := range b.cfg.Settings.allNamespaces() {
			for _, verb := range []string{"get", "create"} { // A WebSocket takes both.
				needed = append(needed, permission{verb: verb, resource: podsResource + "/" + subresource, namespace: namespace})
			}
		}
		err := retry(ctx, isRefusal, func() (err error) {
			missing, err = b.api.missingPermissions(ctx, needed)
			return err
		})
		return err == nil && missing == nil
	}
	if mayStream("attach") {
		able |= ability.Workdirs
	}
	if able.Has(ability.Workdirs) && mayStream("exec") { // An interactive job takes attach.
		able |= ability.Exec & b.cfg.Sessions
	}
	if mayStream("portforward") {
		able |= ability.PortForward & b.cfg.Sessions
	}
	return able
}

// watchAdmission finds out which pods beyond the Baseline level the cluster admits: at the start, and whenever one of the
// jobs' namespaces has changed. It closes b.tried after the first time.
func (b *Backend) watchAdmission(ctx context.Context) {
	for pause := time.Second; ctx.Err() == nil; {
		admitted, isSure := b.tryPods(ctx)
		b.mu.Lock()
		b.admitted = admitted
		b.mu.Unlock()
		if !isClosed(b.tried) {
			close(b.tried)
		}
		var again <-chan time.Time
		if !isSure {
			again, pause = time.After(pause), min(2*pause, longestTrialPause)
		}
		select {
		case <-b.namespaceChanged:
			pause = time.Second
			// The API server's admission reads namespaces from a cache, which may lag behind the agent's.
			_ = sleep(ctx, time.Second) // The loop's condition notices the end of ctx.
		case <-again:
		case <-ctx.Done():
		}
	}
}

// tryPods returns the abilities whose pods any of the jobs' namespaces admits. It is sure unless a pod was refused for some
// other cause than Pod Security, which may pass: a namespace or a role that is not there yet, or a webhook that is down.
func (b *Backend) tryPods(ctx context.Context) (admitted ability.Set, isSure bool) {
	var unsure ability.Set
	for needed, change := range trials {
		for _, namespace := range b.cfg.Settings.allNamespaces() {
			err := b.api.tryPod(ctx, namespace, change)
			if passedPodSecurity(err) {
				admitted |= needed
			} else if !strings.Contains(err.Error(), "violates PodSecurity") {
				unsure |= needed
			}
		}
	}
	return admitted, admitted.Has(unsure)
}

// passedPodSecurity has to read the error's words. Quotas, validating webhooks and policies come after Pod Security, and what
// they say of a trial's pod need not hold for a job's.
func passedPodSecurity(err error) bool {
	return err == nil || strings.Contains(err.Error(), " quota: ") || strings.Contains(err.Error(), " denied ")
}

// tryPod has the API server admit a pod, and store nothing. It waits out an outage.
func (a *api) tryPod(ctx context.Context, namespace string, change func(*corev1.PodSpec)) error {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "muster-trial-"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "muster-trial:1"}}},
	}
	change(&pod.Spec)
	return retry(ctx, isLasting(), func() error {
		request := a.client.Post().Namespace(namespace).Resource(podsResource).Param("dryRun", metav1.DryRunAll)
		return a.call(ctx, request.Body(pod), nil)
	})
}

// mayList reports whether the API server has some resources, and lets the agent list them. It waits out an outage.
func (a *api) mayList(ctx context.Context, client rest.Interface, namespace string, resources ...string) bool {
	for _, resource := range resources {
		err := retry(ctx, isRefusal, func() error {
			return a.call(ctx, client.Get().Namespace(namespace).Resource(resource).Param("limit", "1"), nil)
		})
		if err != nil {
			return false
		}
	}
	return true
}
