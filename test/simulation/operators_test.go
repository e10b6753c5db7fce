package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	cordoned       = feature("a cluster or node is cordoned")
	drained        = feature("a cluster or node is drained of jobs")
	queuesEdited   = feature("the queues get other guarantees, limits and protection")
	maxLowered     = feature("a queue's max is lowered to nearly nothing")
	queueDeleted   = feature("a queue is made, used and deleted")
	clusterEdited  = feature("a cluster gets other labels")
	clusterRemoved = feature("a cluster is removed by force")
	keyRotated     = feature("a cluster's key is rotated")
	checkpoint     = feature("a checkpoint is logged")
)

// An operation is something that an operator does in the storm.
type operation struct {
	topic *topic
	do    func(n int, s *site)
}

func (w *world) planOperations() {
	operations := []operation{
		{cordoned, func(_ int, s *site) { w.cordon(s, musterv1.CordonRequest_Cordon) }},
		{drained, func(_ int, s *site) { w.cordon(s, musterv1.CordonRequest_Drain) }},
		{queuesEdited, func(int, *site) { w.editQueues(w.withPolicies(w.withModelQuotas(w.drawQueues())), queuesEdited) }},
		{maxLowered, func(int, *site) {
			w.editQueues([]*musterv1.Queue{{Name: pick(w, "lab.b", "shop"), Max: quantities(1, 0)}}, maxLowered)
		}},
		{queueDeleted, func(n int, _ *site) { w.useQueueAndDelete(fmt.Sprint("trial", n)) }},
		{clusterEdited, func(_ int, s *site) { w.relabel(s) }},
		{policyEdited, func(n int, s *site) { w.allowMore(fmt.Sprint("allowed", n), s) }},
		{abilityChanges, func(_ int, s *site) { w.changeAdmission(s) }},
		{clusterRemoved, func(_ int, s *site) { w.removeCluster(s) }},
		{keyRotated, func(_ int, s *site) { w.enrol(s, 0, true) }},
		{checkpoint, func(int, *site) { w.checkpoint() }},
		{filePreviewed, func(n int, _ *site) { w.preview(w.drawJob(fmt.Sprint("previewed", n))) }},
		{unofferedResource, w.askForNewResource},
		{fileRefused, func(n int, _ *site) { w.submitBadFile(fmt.Sprint("refused", n)) }},
	}
	for n := range w.IntN(7) {
		o, s := pick(w, operations...), pick(w, w.sites...)
		w.tally.draw(o.topic)
		w.later(w.between(0, max(0, storm-w.now)), func() { o.do(n, s) })
	}
}

// change sends a command, and a while later another that undoes it.
func (w *world) change(t *topic, do, undo *logv1.Command) {
	w.request(0, do, func(a *answer) {
		// A drain has had its effect only if it names jobs.
		w.reachIf(a.refusal == nil && (t != drained || len(a.applied) > 0), t)
		w.request(w.outage(), undo, nil)
	})
}

func cordonCommand(cluster, node string, action musterv1.CordonRequest_Action) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: cluster, Node: node, Action: action}}}
}

func (w *world) cordon(s *site, action musterv1.CordonRequest_Action) {
	node, t := pick(w, "", pick(w, slices.Sorted(maps.Keys(s.whole))...)), cordoned
	if action == musterv1.CordonRequest_Drain {
		t = drained
	}
	w.change(t, cordonCommand(s.doc.GetName(), node, action), cordonCommand(s.doc.GetName(), node, musterv1.CordonRequest_Uncordon))
}

func (w *world) editQueues(queues []*musterv1.Queue, t *topic) {
	w.change(t, submit(documents(queues)...), submit(documents(w.queues)...))
}

// useQueueAndDelete does as `delete queue --force`: it cancels the queue's jobs, and asks again until their pods are gone.
func (w *world) useQueueAndDelete(parent string) {
	queue, job := &musterv1.Queue{Name: parent + ".team"}, w.drawJob(parent)
	job.Queue = queue.GetName()
	var remove func(*answer)
	remove = func(*answer) {
		w.request(w.between(0, 2*time.Second), deletion(&logv1.Delete{Kind: &logv1.Delete_Queue{Queue: queue.GetName()}}), func(a *answer) {
			w.reachIf(a.refusal == nil, queueDeleted)
			if musterv1.AsRefusal(a.refusal).GetKind() == musterv1.Refusal_Conflict && w.now < storm {
				w.request(0, cancel(&musterv1.JobSelector{Queue: parent}), remove)
			}
		})
	}
	w.request(0, submit(documents([]*musterv1.Queue{queue})...), func(*answer) {
		w.planJob(job, 0)
		w.later(w.outage(), func() { remove(nil) })
	})
}

// clusterDocument returns what an admin may apply of a cluster's.
func clusterDocument(s *site) *musterv1.Document {
	doc := &musterv1.Cluster{Name: s.doc.GetName(), Labels: s.doc.GetLabels(), Network: s.doc.GetNetwork()}
	return &musterv1.Document{Kind: &musterv1.Document_Cluster{Cluster: proto.CloneOf(doc)}}
}

func (w *world) relabel(s *site) {
	moved := clusterDocument(s)
	moved.GetCluster().Labels["region"] = "moved"
	w.change(clusterEdited, submit(moved), submit(clusterDocument(s)))
}

func (w *world) removeCluster(s *site) {
	w.change(clusterRemoved, deletion(&logv1.Delete{Kind: &logv1.Delete_Cluster{Cluster: s.doc.GetName()}, Force: true}), submit(clusterDocument(s)))
}

func (w *world) checkpoint() {
	if w.observer.View().Level() < level.Checkpoints || w.tally[restore].drawn > 0 { // a restore may take the level back
		return
	}
	w.request(0, &logv1.Command{Op: &logv1.Command_Checkpoint{Checkpoint: new(logv1.Checkpoint)}}, func(a *answer) {
		w.require(a.refusal == nil, "a checkpoint is refused: %v", a.refusal)
		w.reach(checkpoint)
		for _, b := range w.brokers {
			if !b.term.isAlive() { // a leader that has been replaced does not hear of the rest of the log
				b.catchUp()
			}
		}
	})
}
