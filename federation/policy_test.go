package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	baselineCluster   = ability.Images | ability.PodOptions
	privilegedCluster = baselineCluster | ability.HostPaths | ability.Capabilities
)

// states has a cluster's agent say what it can do.
func (w *world) states(cluster string, abilities ability.Set) *world {
	join := &logv1.Join{Cluster: &musterv1.Cluster{Name: cluster}, Agent: agent, Abilities: abilities.Message()}
	w.must(&logv1.Command{Op: &logv1.Command_Join{Join: join}})
	return w
}

func overlaid(overlay string) string { return pod + ", kubernetes: {" + overlay + "}" }

func hostPath(path string) string { return "volumes: [{name: v, hostPath: {path: " + path + "}}]" }

func capability(name string) string {
	return "containers: [{securityContext: {capabilities: {add: [" + name + "]}}}]"
}

func (w *world) warning(doc string) string {
	applied, err := w.try(new(logv1.Command), doc)
	require.NoError(w.t, err)
	return applied[0].GetWarning()
}

func TestAPodRunsOnlyWhereWhatItAsksForIsAllowed(t *testing.T) {
	const token = "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]"
	for name, c := range map[string]struct {
		overlay, allow string
		starts         bool
	}{
		"an account":                 {"serviceAccountName: trainer", "{serviceAccounts: [trainer]}", true},
		"another account":            {"serviceAccountName: trainer2", "{serviceAccounts: [trainer]}", false},
		"the default account":        {"serviceAccountName: default", "", true},
		"its token":                  {"automountServiceAccountToken: true", "", false},
		"its token, projected":       {token, "", false},
		"its token, allowed":         {token, "{serviceAccounts: [default]}", true},
		"for the parent queue":       {"runtimeClassName: kata", "{queues: [ads, lab], runtimeClasses: [kata]}", true},
		"for a like-named queue":     {"runtimeClassName: kata", "{queues: [la, lab.a.b], runtimeClasses: [kata]}", false},
		"from two entries":           {"runtimeClassName: kata, serviceAccountName: a", "{runtimeClasses: [kata]}, {serviceAccounts: ['*']}", true},
		"only one of two":            {"runtimeClassName: kata, serviceAccountName: a", "{runtimeClasses: [kata], labels: ['*']}", false},
		"annotations without effect": {"metadata: {annotations: {note: a, prometheus.io/scrape: 'true'}}", "", true},
		"another annotation":         {"metadata: {annotations: {gke-gcsfuse/volumes: 'true'}}", "", false},
		"one for the runtime":        {"metadata: {annotations: {mounts.nri.io: a}}", "", false},
		"by a pattern":               {"metadata: {annotations: {gke-gcsfuse/volumes: 'true'}}", "{annotations: [gke-gcsfuse/*]}", true},
		"a label":                    {"metadata: {labels: {app: a}}", "", false},
		"a capability of Baseline":   {capability("CHOWN"), "", true},
		"another capability":         {capability("IPC_LOCK"), "{capabilities: [SYS_PTRACE]}", false},
		"in an init container":       {"initContainers: [{name: i, image: i, securityContext: {capabilities: {add: [IPC_LOCK]}}}]", "", false},
		"an allowed capability":      {capability("IPC_LOCK"), "{capabilities: [IPC_LOCK]}", true},
		"a folder below":             {hostPath("/scratch//a/"), "{hostPaths: [/scratch/]}", true},
		"a like-named folder":        {hostPath("/scratch2"), "{hostPaths: [/scratch]}", false},
		"the folder above":           {hostPath("/"), "{hostPaths: [/scratch]}", false},
	} {
		t.Run(name, func(t *testing.T) {
			w := withoutCPUs(t, queue("lab.a")).kubernetes("east", "").states("east", privilegedCluster)
			w.apply("kind: Cluster, name: east, kubernetes: {allow: [" + c.allow + "]}")
			warning := w.warning(job("a", overlaid(c.overlay), "queue: lab.a"))
			w.restart()
			w.schedule()
			require.Equal(t, c.starts, w.is("a") == "Starting", w.status("a").GetMessage())
			require.Equal(t, c.starts, warning == "", warning)

			simulated := newWorld(t, cluster("a", 1, "cpu: 1")).states("a", ability.Simulated)
			simulated.submit(job("a", overlaid(c.overlay)))
			require.Equal(t, "Starting", simulated.is("a"))
		})
	}
}

func TestApplyWarnsOfAPolicyThatIsProbablyNotMeant(t *testing.T) {
	w := withoutCPUs(t, queue("lab")).kubernetes("east", "").states("east", baselineCluster)
	allowing := func(entry string) string {
		return w.warning("kind: Cluster, name: east, kubernetes: {allow: [" + entry + "]}")
	}
	require.Empty(t, allowing("{queues: [lab], labels: [a]}"))
	require.Contains(t, allowing("{queues: [lap], labels: [a]}"), `there is no queue "lap"`)
	require.Contains(t, allowing("{labels: [a]}, {queues: [lab]}"), "allow[1] names nothing")
	require.Contains(t, w.warning("kind: Cluster, name: east, network: wan"), "its defaults are gone")
	require.Empty(t, w.warning("kind: Cluster, name: east"))
	w.states("east", ability.Simulated)
	require.Contains(t, allowing("{labels: [a]}"), "has no effect")
}

func TestExplainSaysWhatAnAdminMustAllowAndLoosen(t *testing.T) {
	w := withoutCPUs(t, queue("lab")).kubernetes("east", "").states("east", baselineCluster)
	const allowance = `{queues: [lab], serviceAccounts: ["trainer"], hostPaths: ["/data"]}`
	asks := overlaid("serviceAccountName: trainer, " + hostPath("/data"))
	require.Contains(t, w.warning(job("a", asks, "queue: lab")), "add "+allowance+" to kubernetes.allow of cluster east")
	w.submit(job("other", asks))
	inEast := func() *musterv1.Obstacle { return w.planner.Explain(w.id("a"), w.now).GetClusters()[0] }
	require.Equal(t, "Pending NeverFits", w.is("a"))
	require.Equal(t, "NotAllowed", inEast().GetReason())
	require.Equal(t, `the cluster does not allow queue lab the service account "trainer" and the host path "/data"`, inEast().GetMessage())

	w.submit("kind: Cluster, name: east, kubernetes: {allow: [" + allowance + "]}")
	require.Equal(t, "Backend", inEast().GetReason())
	require.Contains(t, w.planner.Explain(w.id("a"), w.now).GetRemedies()[0].GetMessage(), "pod-security.kubernetes.io/enforce=privileged")

	w.states("east", privilegedCluster).schedule()
	require.Equal(t, names{"a"}, w.all(starting), "the other job is of the same shape, but for its queue")
}

func TestAClustersPolicyOutlastsItsAgentAndReachesItsPieces(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 4"))
	w.apply("kind: Cluster, name: a, kubernetes: {allow: [{labels: [team]}], defaults: {runtimeClassName: nvidia}}")
	require.Contains(t, w.warning(job("labelled", pod+", optionalLabels: {team: a, app: b}")), `do not get the label "app"`)
	w.submit(job("usual", overlaid("runtimeClassName: nvidia")))
	require.Empty(t, w.all(starting), "an agent of the first release would ignore the defaults")

	require.NoError(t, w.rejoin(federation.Kubernetes, baselineCluster.Message()))
	w.schedule()
	require.Equal(t, names{"labelled", "usual"}, w.all(starting))
	piece := w.state.View().Pieces("a").GetPut()[0]
	require.Equal(t, "nvidia", piece.GetDefaults().GetRuntimeClassName())
	require.Equal(t, map[string]string{"team": "a"}, piece.GetPodSets()[0].GetOptionalLabels())
}

func TestAJobOfTheFirstReleaseAppliesAsUnchangedWithItsLabels(t *testing.T) {
	w := withoutCPUs(t)
	w.apply(job("a", pod))
	applied, err := w.try(new(logv1.Command), job("a", pod+", optionalLabels: {app: a}"))
	require.NoError(t, err)
	require.Equal(t, musterv1.Applied_Unchanged, applied[0].GetChange())
}

func TestOptionsNeedTheirLevelAndAnAgentThatKnowsThem(t *testing.T) {
	for _, overlay := range []string{"subdomain: peers", "metadata: {annotations: {note: a}}", "automountServiceAccountToken: false", affinity("{key: a, operator: DoesNotExist}")} {
		_, err := newWorldAt(t, level.First, cluster("a", 1, "cpu: 1")).try(new(logv1.Command), job("a", overlaid(overlay)))
		require.ErrorContains(t, err, "is not a field that Muster takes here", overlay)

		w := withoutCPUs(t).kubernetes("east", "")
		require.Contains(t, w.warning(job("a", overlaid(overlay))), "upgrade the agent of cluster east", overlay)
		w.schedule()
		require.Equal(t, "Pending NeverFits", w.is("a"), overlay)
		w.states("east", baselineCluster).schedule()
		require.Equal(t, "Starting", w.is("a"), overlay)
	}
}

// affinity takes the expressions of each term.
func affinity(terms ...string) string {
	text := "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["
	for _, expressions := range terms {
		text += "{matchExpressions: [" + expressions + "]}, "
	}
	return text + "]}}}"
}

func TestNodeAffinity(t *testing.T) {
	const inA, notInA, hasRack = "{key: zone, operator: In, values: [a, x]}", "{key: zone, operator: NotIn, values: [a]}", "{key: rack, operator: Exists}"
	for overlay, want := range map[string]names{
		affinity(inA):                                   {"a"},
		affinity(notInA):                                {"b", "c"},
		affinity(hasRack):                               {"b"},
		affinity(notInA + ", " + hasRack):               {"b"},
		affinity(inA, hasRack):                          {"a", "b"},
		affinity(inA + ", " + hasRack):                  nil,
		affinity("{key: zone, operator: DoesNotExist}"): {"c"},
	} {
		w := withoutCPUs(t).kubernetes("east", `"labels": {"zone": "a"}`, `"labels": {"zone": "b", "rack": ""}`, "").states("east", baselineCluster)
		w.submit(job("a", "image: i, resources: {cpu: 4}, count: 3, minCount: 1, kubernetes: {"+overlay+"}"))
		var nodes names
		for _, p := range w.status("a").GetPods() {
			nodes = append(nodes, p.GetNode())
		}
		require.ElementsMatch(t, want, nodes, overlay)
		if want == nil {
			explanation := w.planner.Explain(w.id("a"), w.now)
			require.Equal(t, "no node has the labels that its node affinity asks for", explanation.GetClusters()[0].GetMessage())
			require.Equal(t, "remove kubernetes.affinity", explanation.GetRemedies()[0].GetMessage())
		}
	}
}

func TestTheNextTryAvoidsOnlyTheNodeThatRefused(t *testing.T) {
	w := withoutCPUs(t).kubernetes("east", "", "")
	refuse := func() (node string) {
		node = w.status("a").GetPods()[0].GetNode()
		w.report("a", "east", logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Refused, Node: node})
		w.restart()
		w.schedule()
		return node
	}
	w.submit(job("a", pod))
	first := refuse()
	require.Equal(t, "Starting", w.is("a"))
	require.NotEqual(t, first, refuse())
	require.Equal(t, "Pending Refused", w.is("a"))
	explanation := w.planner.Explain(w.id("a"), w.now)
	require.Equal(t, "Avoided", explanation.GetClusters()[0].GetReason())
	require.Equal(t, w.now.Add(10*time.Second).UTC(), explanation.GetExpectedStart().AsTime())

	w.pass(10 * time.Second)
	w.schedule()
	require.Equal(t, "Starting", w.is("a"))
}

func TestWhatNoClusterCanAllow(t *testing.T) {
	const set, allow = "podSets[0].kubernetes.", "kubernetes.allow[0]."
	policy := func(text string) string { return "kind: Cluster, name: a, kubernetes: {" + text + "}" }
	const appArmor = "container.apparmor.security.beta.kubernetes.io/main"
	for doc, field := range map[string]string{
		job("a", overlaid("hostNetwork: true")):                                   set + "hostNetwork",
		job("a", overlaid("containers: [{securityContext: {privileged: true}}]")): set + "containers[0].securityContext",
		job("a", overlaid(capability("ALL"))):                                     set + "containers[0].securityContext.capabilities.add[0]",
		job("a", overlaid(capability("CAP_SYS_ADMIN"))):                           set + "containers[0].securityContext.capabilities.add[0]",
		job("a", overlaid(hostPath("/scratch/../etc"))):                           set + "volumes[0].hostPath.path",
		job("a", overlaid("metadata: {labels: {muster/agent: a}}")):               set + "metadata.labels.muster/agent",
		job("a", overlaid("metadata: {annotations: {"+appArmor+": unconfined}}")): set + "metadata.annotations." + appArmor,
		job("a", overlaid("subdomain: peers"), "maxClusters: 2"):                  set + "subdomain",
		job("A_1", overlaid("subdomain: peers")):                                  "name",
		job("a", overlaid(affinity("{key: a, operator: Gt, values: [1]}"))):       set + "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].operator",
		policy("allow: [{queues: [a b]}]"):                                        allow + "queues[0]",
		policy("allow: [{capabilities: [ALL]}]"):                                  allow + "capabilities[0]",
		policy("allow: [{hostPaths: [/scratch/*]}]"):                              allow + "hostPaths[0]",
		policy("allow: [{annotations: ['*/volumes']}]"):                           allow + "annotations[0]",
		policy("defaults: {labels: {muster/job-id: a}}"):                          "kubernetes.defaults.labels.muster/job-id",
	} {
		file, err := document.Read("f", stream([]string{doc}), federation.Check)
		require.NoError(t, err)
		refusal := musterv1.AsRefusal(federation.Check(file.Documents[0]))
		require.Equal(t, field, refusal.GetField(), doc)
		require.Empty(t, refusal.GetOthers(), doc)
	}
}
