package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/strikes"
	"github.com/muster-sched/muster/proto/logv1"
)

const (
	setAsideFor = 10 * time.Minute
	// A node that is only suspected is set aside for this long, again and again.
	suspectedFor = 5 * time.Second
	// No more than half of the fleet's nodes are set aside for one owner, or for everybody, and no more than this many.
	mostSetAside = 100
	// Strikes are forgotten after this long, in sweeps that are some minutes apart.
	strikeLifetime, strikeSweep = time.Hour, 5 * time.Minute
	// A round weighs the strikes of this many nodes. If more have enough strikes, the clock says which.
	nodesWeighed = 16
)

// reviewNodes is step 11. It sets aside the nodes on which jobs fail that do well elsewhere, and later takes them back.
func (s *steps) reviewNodes() {
	if s.view.SetAsides.Len()+s.view.Strikes.Len() == 0 {
		return
	}
	counts := map[string]int{} // of the nodes that are set aside, by owner
	for key, aside := range s.view.SetAsides.All() {
		counts[key.Owner]++
		s.alarm.set(aside.Until)
		if aside.Until <= s.now {
			s.plan.setAside(key, 0, 0)
		}
	}
	most := min(mostSetAside, s.countNodes()/2)
	for _, node := range s.suspects() {
		verdicts, next := strikes.Weigh(s.view, node, s.now)
		s.alarm.set(next)
		for _, verdict := range verdicts {
			key, until := state.SetAsideKey{Owner: verdict.Owner, Node: node}, s.now+state.Time(setAsideFor)
			present := s.view.SetAsides.Get(key)
			if verdict.Jobs == 0 {
				until = s.now + state.Time(suspectedFor)
			}
			isNews := verdict.Jobs > 0 || present.Until <= s.now
			if present.Until == 0 {
				counts[verdict.Owner]++
			}
			if isNews && counts[verdict.Owner] <= most {
				s.plan.setAside(key, until, verdict.Jobs)
			}
		}
	}
}

// suspects returns the nodes whose strikes the round is to weigh. It has the old strikes forgotten.
func (s *steps) suspects() (nodes []state.Pair) {
	oldest := s.now
	for node, all := range s.view.Strikes.All() {
		oldest = min(oldest, all[0].At)
		if len(all) >= strikes.Least {
			nodes = append(nodes, node)
		}
	}
	if sweep := oldest + state.Time(strikeLifetime+strikeSweep); sweep <= s.now {
		s.plan.proto.ForgetStrikes = int64(s.now - state.Time(strikeLifetime))
	} else if s.view.Strikes.Len() > 0 {
		s.alarm.set(sweep)
	}
	if len(nodes) <= nodesWeighed {
		return nodes
	}
	second, batches := s.now/state.Time(time.Second), (len(nodes)+nodesWeighed-1)/nodesWeighed
	s.alarm.set((second + 1) * state.Time(time.Second))
	first := int(second%state.Time(batches)) * nodesWeighed
	return nodes[first:min(first+nodesWeighed, len(nodes))]
}

func (s *steps) countNodes() (nodes int) {
	for _, cluster := range s.view.Clusters.All() {
		if cluster.TakesWork() {
			nodes += cluster.Nodes
		}
	}
	return nodes
}

// setAside has a node set aside until a time. With 0, it ends that.
func (d *decisions) setAside(key state.SetAsideKey, until state.Time, jobs int) {
	decision := &logv1.SetAside{Cluster: key.Node.Group, Node: key.Node.Name, Owner: key.Owner, Until: int64(until), Jobs: int32(jobs)}
	d.proto.SetAsides = append(d.proto.SetAsides, decision)
}
