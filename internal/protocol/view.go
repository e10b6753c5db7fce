package protocol

import (
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// View is what the leader reads of the federation's state at one point of the log. [ViewOf] makes one of a federation.View,
// whose methods of the same names have the details.
type View interface {
	plainView
	Member(cluster string) Member
	Members() iter.Seq2[string, Member]
	Pruned(job uint64) bool
	WouldRepeat(job uint64, attempt int32) bool
	Updates(since View) map[string]*busv1.Update
	// Admit returns what to log in place of the commands, or the refusal that any of them would meet.
	Admit(now time.Time, commands []*logv1.Command) ([]*logv1.Command, error)
}

// plainView is the methods whose signatures name no type of package federation.
type plainView interface {
	NodeLister
	Index() uint64
	Level() uint32
	Paused() bool
	Origin() *busv1.Origin
	Key(cluster string) string
	Abilities(cluster string) *logv1.Abilities
	Pieces(cluster string) *busv1.Update
	Orphans(cluster string) iter.Seq2[string, string]
	IsNews(cluster string, agent *logv1.Agent, report *logv1.Report) bool
	Loses(cluster, agent string, quiet time.Duration) bool
}

// NodeLister yields the nodes that the log holds, in order, from a cluster on.
type NodeLister interface {
	Nodes(cluster, name string) iter.Seq[*musterv1.Node]
}

// Member is what the log holds of a cluster's agent. It has the fields of a federation.Member.
type Member = struct {
	// Agent is the run that serves the cluster, or nil.
	Agent *logv1.Agent
	// Inventory is the version of the agent's nodes that the log holds, and Revision that of the set of pieces.
	Inventory, Revision uint64
	Silent              bool
}

// ViewOf makes a View of a *federation.View. This package may not import that one, so the type parameters stand for its
// View, Member, JobID and State. The compiler infers them.
func ViewOf[V federationView[V, M, J, S], M ~Member, J ~uint64, S federationState](view V) View {
	return adapter[V, M, J, S]{plainView: view, view: view}
}

type federationView[V, M, J, S any] interface {
	plainView
	Member(cluster string) M
	Members() iter.Seq2[string, M]
	Pruned(job J) bool
	WouldRepeat(job J, attempt int32) bool
	Updates(since V) map[string]*busv1.Update
	Admit(now time.Time, commands ...*logv1.Command) ([]*logv1.Command, error)
	Fork() S
}

type federationState interface {
	Apply(*logv1.Command) ([]*musterv1.Applied, error)
}

type adapter[V federationView[V, M, J, S], M ~Member, J ~uint64, S federationState] struct {
	plainView
	view V
}

func (a adapter[V, M, J, S]) Member(cluster string) Member { return Member(a.view.Member(cluster)) }

func (a adapter[V, M, J, S]) Members() iter.Seq2[string, Member] {
	return func(yield func(string, Member) bool) {
		for cluster, member := range a.view.Members() {
			if !yield(cluster, Member(member)) {
				return
			}
		}
	}
}

func (a adapter[V, M, J, S]) Pruned(job uint64) bool { return a.view.Pruned(J(job)) }

func (a adapter[V, M, J, S]) WouldRepeat(job uint64, attempt int32) bool {
	return a.view.WouldRepeat(J(job), attempt)
}

func (a adapter[V, M, J, S]) Updates(since View) map[string]*busv1.Update {
	earlier, ok := since.(adapter[V, M, J, S])
	if !ok {
		panic("protocol: both Views must come from ViewOf")
	}
	return a.view.Updates(earlier.view)
}

// Admit also tries the commands on a fork. A federation.View leaves conflicts to Apply, and turns a refusal into a command.
func (a adapter[V, M, J, S]) Admit(now time.Time, commands []*logv1.Command) ([]*logv1.Command, error) {
	admitted, err := a.view.Admit(now, commands...)
	if err != nil {
		return nil, err
	}
	fork := a.view.Fork()
	for _, command := range admitted {
		// Apply may keep and rewrite what it is given.
		if _, err := fork.Apply(proto.CloneOf(command)); err != nil {
			return nil, err
		}
	}
	return admitted, nil
}
