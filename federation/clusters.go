package federation

import (
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Clusters returns every cluster with its status, by name.
func (v *View) Clusters() (clusters []*musterv1.Cluster) {
	used := map[string]resource.Vector{}
	for scope, amount := range v.v.Usage() {
		sum := used[scope.Cluster]
		sum.Add(1, amount)
		used[scope.Cluster] = sum
	}
	for name, cluster := range v.v.Clusters.All() {
		if cluster.Deleted {
			continue
		}
		doc := proto.CloneOf(cluster.Spec)
		doc.Status = v.clusterStatus(cluster, used[name])
		clusters = append(clusters, doc)
	}
	return clusters
}

func (v *View) clusterStatus(cluster *state.Cluster, used resource.Vector) *musterv1.ClusterStatus {
	status := &musterv1.ClusterStatus{
		State:     clusterState(cluster),
		Backend:   cluster.Backend,
		Nodes:     int32(cluster.Nodes),
		Cordoned:  cluster.Cordoned(""),
		Takeovers: cluster.Takeovers,
		Message:   cluster.Problem,
		Capacity:  v.v.Resources.Quantities(cluster.Capacity),
		Used:      v.v.Resources.Quantities(used),
	}
	status.GpuModels = v.modelsIn(cluster.Name)
	if cluster.Agent != nil {
		status.Abilities, status.Warning = cluster.Abilities.Names(), v.describeLacks(cluster)
	}
	return status
}

func (v *View) modelsIn(cluster string) (models map[string]*musterv1.ModelStatus) {
	for segment, totals := range v.v.Models.From(state.Segment{Cluster: cluster}) {
		if segment.Cluster != cluster {
			break
		}
		if models == nil {
			models = map[string]*musterv1.ModelStatus{}
		}
		capacity, used := v.v.Resources.Quantities(totals.Capacity), v.v.Resources.Quantities(totals.Used)
		models[segment.Model] = &musterv1.ModelStatus{Nodes: int32(totals.Nodes), Capacity: capacity, Used: used}
	}
	return models
}

// describeLacks says what a cluster that runs real pods does not offer its users.
func (v *View) describeLacks(cluster *state.Cluster) string {
	if v.v.Level < level.Workdirs || cluster.Backend == Simulated {
		return ""
	}
	var lacks []string
	for _, feature := range []struct {
		needs ability.Set
		name  string
	}{{ability.Workdirs, "workdirs"}, {ability.Exec, "exec or interactive jobs"}, {ability.PortForward, "port forwards"}} {
		if !cluster.Abilities.Has(feature.needs) {
			lacks = append(lacks, "no "+feature.name)
		}
	}
	if lacks == nil {
		return ""
	}
	return strings.Join(lacks, ", ") + ": " + v.WhyLacking(cluster.Name)
}

// WhyLacking says why a cluster lacks one of the abilities for workdirs and sessions.
func (v *View) WhyLacking(name string) string {
	switch cluster := v.v.Clusters.Get(name); {
	case cluster == nil || cluster.Deleted:
		return "it was deleted"
	case cluster.Backend == Simulated:
		return "it is simulated"
	case !cluster.Abilities.Has(ability.AnyBackend):
		return "its agent is too old"
	case cluster.Backend == Kubernetes:
		return "its agent lacks the rights that `muster join -o kubernetes` grants, or has that turned off"
	}
	return "its agent has that turned off"
}

func clusterState(cluster *state.Cluster) musterv1.ClusterStatus_State {
	switch {
	case cluster.Silent:
		return musterv1.ClusterStatus_Silent
	case cluster.Inventory == 0:
		return musterv1.ClusterStatus_Joining
	}
	return musterv1.ClusterStatus_Ready
}

// Nodes yields the nodes with their status, by cluster and name, starting at the given ones.
func (v *View) Nodes(cluster, name string) iter.Seq[*musterv1.Node] {
	return func(yield func(*musterv1.Node) bool) {
		for key, node := range v.v.Nodes.From(state.Pair{Group: cluster, Name: name}) {
			doc := proto.CloneOf(v.v.NodeDocument(key, node))
			doc.Status = &musterv1.NodeStatus{
				Used:     v.v.Resources.Quantities(v.v.Loads.Get(key).Vector),
				Cordoned: v.v.Clusters.Get(key.Group).Cordoned(key.Name),
				SetAside: v.setAside(key),
			}
			if !yield(doc) {
				return
			}
		}
	}
}

func (v *View) setAside(node state.Pair) (all []*musterv1.SetAside) {
	for _, key := range v.v.SetAsidesOf(node) {
		aside, whose := v.v.SetAsides.Get(key), "for everybody"
		if key.Owner != "" {
			whose = "for the jobs of " + key.Owner
		}
		why := fmt.Sprint(aside.Jobs, " jobs failed here quickly that do well elsewhere")
		if aside.Jobs == 0 {
			why = "several jobs failed here quickly that have just started elsewhere"
		}
		message := fmt.Sprintf("set aside %s until %s, since %s", whose, state.FormatTime(aside.Until), why)
		all = append(all, &musterv1.SetAside{Owner: key.Owner, Until: timestamp(aside.Until), Message: message})
	}
	return all
}

// SetAsideNode names a node that is set aside for an owner's jobs or, with the empty name, for everybody's.
type SetAsideNode struct{ Cluster, Node, Owner string }

// SetAsideNodes returns them all.
func (v *View) SetAsideNodes() (all []SetAsideNode) {
	for key := range v.v.SetAsides.All() {
		all = append(all, SetAsideNode{Cluster: key.Node.Group, Node: key.Node.Name, Owner: key.Owner})
	}
	return all
}
