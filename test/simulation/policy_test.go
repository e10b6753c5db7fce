package simulation

import (
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	overlayJob    = feature("a job with a Kubernetes overlay")
	affinityJob   = feature("a job with a node affinity")
	privilegedJob = feature("a job that asks for what a cluster must allow")
	policyEdited  = feature("a cluster allows more for a while, and has defaults")
	allowedJob    = outcome("pods run by what their cluster's document allows")

	abilityChanges = fault("a cluster's Pod Security level changes")
)

func overlay(text string) *structpb.Struct {
	parsed := new(structpb.Struct)
	if err := yaml.Unmarshal([]byte(text), parsed); err != nil {
		panic(err)
	}
	return parsed
}

// drawOverlay returns one for a set that has an image, or nil. Until the level has risen, only a toleration is accepted.
func (w *world) drawOverlay(job *musterv1.Job) *structpb.Struct {
	switch {
	case w.has(job, 0.4, overlayJob):
		return overlay("{tolerations: [{key: " + dedicated + ", operator: Exists}]}")
	case w.has(job, 0.25, affinityJob):
		term := func() string {
			return "{matchExpressions: [" + pick(w, "{key: zone, operator: In, values: [a, b]}", "{key: zone, operator: NotIn, values: [a]}",
				"{key: rack, operator: Exists}, {key: rack, operator: NotIn, values: [r1]}", "{key: zone, operator: DoesNotExist}") + "]}"
		}
		return overlay("{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + term() + ", " + term() + "]}}}}")
	case w.has(job, 0.3, privilegedJob):
		return w.drawPrivileges()
	}
	return nil
}

func (w *world) drawPrivileges() *structpb.Struct {
	return overlay(pick(w, "{serviceAccountName: trainer}", "{serviceAccountName: root}",
		"{volumes: [{name: v, hostPath: {path: /scratch/data}}]}", "{volumes: [{name: v, hostPath: {path: /scratchy}}]}"))
}

// drawPodAbilities adds what an agent of this version has in a cluster that runs images.
func (w *world) drawPodAbilities(s *site) {
	if s.abilities.Has(ability.Images) {
		s.abilities |= ability.PodOptions | pick(w, 0, ability.HostPaths, ability.HostPaths, ability.HostPaths|ability.Sandbox)
	}
}

// allowMore gives a cluster a policy for a while, and submits a job that may rest on it.
func (w *world) allowMore(name string, s *site) {
	if w.observer.View().Level() < level.PodOptions || w.tally[restore].drawn > 0 { // A restore may take the level back.
		return
	}
	doc := clusterDocument(s)
	allowance := &musterv1.PodAllowance{Queues: pick(w, nil, []string{"lab", "shop"}), ServiceAccounts: []string{"trainer"}, HostPaths: []string{"/scratch"}}
	doc.GetCluster().Kubernetes = &musterv1.PodPolicy{
		Allow: []*musterv1.PodAllowance{allowance}, Defaults: pick(w, nil, &musterv1.PodDefaults{LimitMemory: true}),
	}
	w.change(policyEdited, submit(doc), submit(clusterDocument(s)))

	job := w.drawPlainJob(name)
	job.PodSets = []*musterv1.PodSet{{Image: "busybox", Command: sleep(w.moment()), Resources: quantities(1, 0), Kubernetes: w.drawPrivileges()}}
	w.tally.draw(allowedJob)
	w.planJob(job, 0)
}

// changeAdmission has a cluster admit host paths for a while, or stop doing so.
func (w *world) changeAdmission(s *site) {
	if !s.abilities.Has(ability.PodOptions) {
		return
	}
	logged := func() ability.Set { return ability.Of("", w.observer.View().Abilities(s.doc.GetName())) }
	before := logged()
	s.abilities ^= ability.HostPaths
	w.later(w.outage(), func() {
		w.reachIf(logged() == before^ability.HostPaths, abilityChanges)
		s.abilities ^= ability.HostPaths
	})
}
