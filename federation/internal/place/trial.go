package place

import "github.com/muster-sched/muster/federation/internal/state"

// A posting is one line of an Index's journal: assignments that were charged, or released.
type posting struct {
	shape       *state.Shape
	assignments []*state.Assignment
	quotas      []*Quota
	sign        int // 1 for a charge, and -1 for a release
}

// Charge takes the room of a job's assignments, on their nodes and in its quotas. That lasts until a Trial is rolled back,
// or else until the next Sync. The caller must not change the assignments meanwhile.
func (x *Index) Charge(r *Request, assignments []*state.Assignment) { x.post(r, assignments, 1) }

// Release frees the room of assignments that are charged, by the View or by Charge. It lasts as long as a charge does.
// To release more than is charged is a broken invariant, and panics.
func (x *Index) Release(r *Request, assignments []*state.Assignment) { x.post(r, assignments, -1) }

func (x *Index) post(r *Request, assignments []*state.Assignment, sign int) {
	p := posting{shape: r.Shape, assignments: assignments, quotas: x.Quotas(r.Queue, r.Owner), sign: sign}
	x.journal = append(x.journal, p)
	x.apply(p)
}

func (x *Index) apply(p posting) {
	for _, a := range p.assignments {
		// Pods may run on a node that takes no new work.
		if n := x.Node(state.NodeOf(a)); n != nil {
			pods, set := p.sign*int(a.GetPods()), &p.shape.Sets[a.GetPodSet()]
			n.charge(pods, set)
			x.pods += pods
			if set.NamesModels && n.part != nil {
				x.gpuModel(n.Model).chargeByName(pods, set)
			}
		}
	}
	for _, q := range p.quotas {
		q.load = q.load.Charged(p.sign, p.shape.RequestIn(q.Segment, p.assignments))
	}
}

func (x *Index) truncateJournal(length int) {
	clear(x.journal[length:])
	x.journal = x.journal[:length]
}

// Trial is a mark in an Index's journal. Trials nest, and one that is never rolled back simply stands.
type Trial struct {
	index *Index
	mark  int
}

// Begin starts a trial. It holds until the next Sync, or until an earlier trial is rolled back.
func (x *Index) Begin() Trial { return Trial{index: x, mark: len(x.journal)} }

// Rollback undoes every Charge and Release since the trial began, the last first. Nominations stay. The trial can go on,
// and be rolled back again.
func (t Trial) Rollback() {
	x := t.index
	for i := len(x.journal) - 1; i >= t.mark; i-- {
		reversed := x.journal[i]
		reversed.sign = -reversed.sign
		x.apply(reversed)
	}
	x.truncateJournal(t.mark)
}
