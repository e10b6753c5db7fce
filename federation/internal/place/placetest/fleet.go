// Package placetest builds small federations for the tests of packages that search them for room.
//
// Resources and labels are written as "cpu=4 gpu=8", where gpu stands for nvidia.com/gpu. A cluster's nodes are named for it and
// numbered from 0, as in east0.
package placetest

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/muster-sched/muster/federation/internal/admit"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// T is what a Fleet needs of a test.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Fleet is a federation's state, which it changes by commands.
type Fleet struct {
	t     T
	state *state.State
	jobs  int
}

// Now is the time of every command.
const Now state.Time = 1e18

var agent = &logv1.Agent{Id: "test", Run: 1}

// New returns a fleet without clusters.
func New(t T) *Fleet {
	f := &Fleet{t: t, state: state.New()}
	f.apply(&logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: "test"}}})
	f.apply(&logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: level.Supported}}})
	return f
}

func (f *Fleet) apply(command *logv1.Command) {
	f.t.Helper()
	command.Time = int64(Now)
	admitted, refusal := admit.NewRequest(f.state.Peek(), Now, false).Admit(command)
	if refusal == nil {
		_, refusal = f.state.Apply(admitted, state.Record)
	}
	if refusal != nil {
		f.t.Fatalf("%v is refused: %v", command, refusal.GetCause())
	}
}

func (f *Fleet) submit(doc *musterv1.Document) { f.submitAs("", doc) }

func (f *Fleet) submitAs(owner string, doc *musterv1.Document) {
	f.apply(&logv1.Command{Owner: owner, Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: []*musterv1.Document{doc}}}})
}

// View returns the state as it is now.
func (f *Fleet) View() *state.View { return f.state.Publish() }

// Pairs reads resources or labels.
func Pairs(text string) map[string]string {
	pairs := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(field, "=")
		if key == "gpu" {
			key = "nvidia.com/gpu"
		}
		pairs[key] = value
	}
	return pairs
}

// Nodes is some that are alike. A Count of 0 means 1, and a MaxPods of 0 no limit.
type Nodes struct {
	Count, MaxPods    int
	Resources, Labels string
	// HostLabel gives each node the label host, with its name for the value.
	HostLabel bool
}

// Cluster adds a cluster, whose name must not end in a digit. All clusters are on one network.
func (f *Fleet) Cluster(name string, groups ...Nodes) *Fleet {
	doc := &musterv1.Cluster{Name: name, Backend: "simulated"}
	f.apply(&logv1.Command{Op: &logv1.Command_Join{Join: &logv1.Join{Agent: agent, Cluster: doc}}})
	inventory := &logv1.Inventory{Cluster: name, Agent: agent, Version: 1}
	for _, group := range groups {
		for range cmp.Or(group.Count, 1) {
			inventory.Put = append(inventory.Put, group.node(fmt.Sprint(name, len(inventory.Put))))
		}
	}
	f.apply(&logv1.Command{Op: &logv1.Command_Inventory{Inventory: inventory}})
	return f
}

func (n Nodes) node(name string) *musterv1.Node {
	node := &musterv1.Node{Name: name, Resources: Pairs(n.Resources), Labels: Pairs(n.Labels)}
	if n.MaxPods > 0 {
		node.PodSlots = new(int32(n.MaxPods))
	}
	if n.HostLabel {
		node.Labels["host"] = name
	}
	return node
}

// Clusters adds up to 26 clusters that are alike, named a, b and so on.
func (f *Fleet) Clusters(count int, groups ...Nodes) *Fleet {
	for i := range count {
		f.Cluster(string(rune('a'+i)), groups...)
	}
	return f
}

// Queue adds a queue.
func (f *Fleet) Queue(queue *musterv1.Queue) *Fleet {
	f.submit(&musterv1.Document{Kind: &musterv1.Document_Queue{Queue: queue}})
	return f
}

// Reserve books so many pods for an hour, from 10 minutes after Now.
func (f *Fleet) Reserve(name string, pods int, resources string) *state.Reservation {
	stage := &musterv1.Stage{Count: optional(pods), Resources: Pairs(resources), Duration: "1h"}
	doc := &musterv1.Reservation{Name: name, Arrival: "+10m", Deadline: "+70m", Stages: []*musterv1.Stage{stage}}
	f.submit(&musterv1.Document{Kind: &musterv1.Document_Reservation{Reservation: doc}})
	return f.state.Reservations.Get(name)
}

// Cordon cordons or uncordons a node.
func (f *Fleet) Cordon(node string, action musterv1.CordonRequest_Action) {
	f.apply(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: Key(node).Group, Node: node, Action: action}}})
}

// Key returns that of a node.
func Key(node string) state.Pair {
	return state.Pair{Group: strings.TrimRight(node, "0123456789"), Name: node}
}
