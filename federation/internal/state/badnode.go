package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
)

// Apply records where jobs fail. Rounds draw the conclusions: they keep a job off the nodes on which it has failed, and set a
// node aside if the jobs that fail there do well elsewhere.

const (
	// An attempt that fails within this time has failed quickly.
	quickFailure = 5 * time.Minute
	// A node keeps the first few strikes of an owner's program, since those jobs are the first to run elsewhere. Of all those, it
	// keeps the latest.
	programStrikes, nodeStrikes = 8, 32
)

// Strike is a job's quick failure on a node, with no success of its owner there since.
type Strike struct {
	Job   JobID
	Owner string
	At    Time
	Ran   time.Duration
}

// SetAsideKey names a node, and whose jobs keep off it. The empty owner stands for all.
type SetAsideKey struct {
	Owner string
	Node  Pair
}

func (a SetAsideKey) compare(b SetAsideKey) int {
	return cmp.Or(a.Node.Compare(b.Node), strings.Compare(a.Owner, b.Owner))
}

// SetAside says until when a node is, and for how many jobs' failures. With none, it is only suspected.
type SetAside struct {
	Until Time
	Jobs  int32
}

// NodeName returns a node's key as CLUSTER/NODE.
func NodeName(node Pair) string { return node.Group + "/" + node.Name }

// FailedNodes returns FailedOn as a list.
func (k *LineKey) FailedNodes() []string {
	if k.FailedOn == "" {
		return nil
	}
	return strings.Split(k.FailedOn, ",")
}

// failedPod returns the rank and the node of the pod that has failed in a cluster, as far as they are known. An agent of the first
// release reports no rank, which leaves no doubt only if its piece is on one node.
func (a *Attempt) failedPod(cluster string, reported *int32) (rank *int32, node string) {
	var first int32
	nodes := map[string]bool{}
	for _, assignment := range a.Assignments {
		next := first + assignment.GetPods()
		if assignment.GetCluster() == cluster {
			node = NodeName(NodeOf(assignment))
			nodes[node] = true
			if reported != nil && first <= *reported && *reported < next {
				return reported, node
			}
		}
		first = next
	}
	if len(nodes) > 1 {
		return nil, ""
	}
	return nil, node
}

// ranFor returns for how long an attempt ran before it had to stop.
func (a *Attempt) ranFor() time.Duration {
	return time.Duration(a.Stopped - cmp.Or(min(a.Started, a.Stopped), a.Stopped))
}

func (a *Attempt) failedQuickly() bool {
	return a.Outcome.GetReason() == logv1.Outcome_PodFailed && a.ranFor() < quickFailure
}

// blameNode notes the node on which a job's latest attempt has failed, if that is known.
func (s *State) blameNode(job *Job) {
	a := job.Latest()
	cluster, name, isKnown := strings.Cut(a.Outcome.GetNode(), "/")
	if !isKnown {
		return
	}
	nodes := slices.DeleteFunc(job.FailedNodes(), func(node string) bool { return node == a.Outcome.GetNode() })
	terms := *job.Terms
	terms.FailedOn = strings.Join(append(nodes[max(0, len(nodes)+1-keptAttempts):], a.Outcome.GetNode()), ",")
	job.Terms = s.share(terms)

	node := Pair{cluster, name}
	strikes, alike := s.Strikes.Get(node), 0
	for _, strike := range strikes {
		if strike.Job == job.ID {
			return
		}
		if other := s.Job(strike.Job); other != nil && other.Owner == job.Owner && other.Program == job.Program {
			alike++
		}
	}
	if a.failedQuickly() && alike < programStrikes {
		kept := slices.Clip(strikes[max(0, len(strikes)+1-nodeStrikes):])
		s.Strikes.put(node, append(kept, Strike{Job: job.ID, Owner: job.Owner, At: s.Now, Ran: a.ranFor()}))
	}
}

// clearStrikes is for a job whose latest attempt has completed. Its nodes work for its owner.
func (s *State) clearStrikes(job *Job) {
	if s.Strikes.Len() == 0 {
		return
	}
	for _, a := range job.Latest().Assignments {
		s.dropStrikes(NodeOf(a), func(strike Strike) bool { return strike.Owner == job.Owner })
	}
}

func (s *State) forgetStrikes(upTo Time) {
	if upTo == 0 {
		return
	}
	for _, node := range s.Strikes.keys() {
		s.dropStrikes(node, func(strike Strike) bool { return strike.At <= upTo })
	}
}

func (s *State) dropStrikes(node Pair, drop func(Strike) bool) {
	strikes := s.Strikes.Get(node)
	if !slices.ContainsFunc(strikes, drop) {
		return
	}
	if rest := slices.DeleteFunc(slices.Clone(strikes), drop); len(rest) > 0 {
		s.Strikes.put(node, rest)
	} else {
		s.Strikes.remove(node)
	}
}

// setAside sets a node aside, or ends that.
func (s *State) setAside(cmd *logv1.SetAside) {
	key := SetAsideKey{Owner: cmd.GetOwner(), Node: Pair{cmd.GetCluster(), cmd.GetNode()}}
	s.SetAsideEdits++
	if cmd.GetUntil() == 0 {
		s.SetAsides.remove(key)
		return
	}
	s.SetAsides.put(key, SetAside{Until: Time(cmd.GetUntil()), Jobs: cmd.GetJobs()})
	if cmd.GetJobs() > 0 {
		s.dropStrikes(key.Node, func(strike Strike) bool { return key.Owner == "" || strike.Owner == key.Owner })
	}
}

// SetAsidesOf returns the keys under which a node is set aside.
func (v *View) SetAsidesOf(node Pair) (keys []SetAsideKey) {
	for key := range v.SetAsides.From(SetAsideKey{Node: node}) {
		if key.Node != node {
			break
		}
		keys = append(keys, key)
	}
	return keys
}

// trustNode takes an admin's word that a node works.
func (s *State) trustNode(node Pair) {
	for _, key := range s.SetAsidesOf(node) {
		s.setAside(&logv1.SetAside{Cluster: node.Group, Node: node.Name, Owner: key.Owner})
	}
	s.dropStrikes(node, func(Strike) bool { return true })
}
