package check

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A reservation is all that the Checker knows of one reservation.
type reservation struct {
	// age is the Checker's reservationEdits as of when it was last applied.
	age      int
	deleting bool
	// displaced means that it has lost room since it was last applied.
	displaced bool
	lacksRoom since
}

func (c *Checker) reservation(name string) *reservation {
	if c.reservations == nil {
		c.reservations = map[string]*reservation{}
	}
	if c.reservations[name] == nil {
		c.reservations[name] = new(reservation)
	}
	return c.reservations[name]
}

// restoreCalendar cannot tell the ages of a backup's reservations, nor whether they had lost their room.
func (c *Checker) restoreCalendar(s State) {
	for _, r := range s.Reservations {
		c.reservation(r.GetName()).displaced = true
	}
}

// DeletingReservation notes that a user has asked to delete one.
func (c *Checker) DeletingReservation(name string) { c.reservation(name).deleting = true }

// losses requires that a reservation loses room only to the command that has just taken capacity from under it.
func (c *Checker) losses(before, s State) {
	for _, r := range before.Reservations {
		known := c.reservation(r.GetName())
		later := named(s.Reservations, r.GetName())
		lost := missing(r, later, s.Now)
		if later == nil {
			wasOver := len(lost) == 0 && r.GetStatus().GetState() == musterv1.ReservationStatus_Ended
			c.require(known.deleting || wasOver, 1, "reservation %s is lost", r.GetName())
			continue
		}
		if len(lost) > 0 && sameDocument(r, later) {
			known.displaced = true
			// Room that was lost during a pause is taken only at its end.
			c.require(before.Paused || c.explains(before, s, r), 7,
				"reservation %s has lost its slot at %v, and no capacity was lost there", r.GetName(), lost[0].GetStart().AsTime())
		}
	}
	for _, r := range s.Reservations {
		known := c.reservation(r.GetName())
		old := named(before.Reservations, r.GetName())
		if old == nil || !sameDocument(old, r) {
			c.reservationEdits++
			known.age = c.reservationEdits
			known.displaced = false
		}
		c.require(known.displaced || r.GetStatus().GetMessage() == "", 7,
			"reservation %s is broken, and has lost no room", r.GetName())
	}
}

func sameDocument(a, b *musterv1.Reservation) bool {
	a, b = proto.CloneOf(a), proto.CloneOf(b)
	a.Status, b.Status = nil, nil
	return proto.Equal(a, b)
}

// missing returns the allocations of one version of a reservation that have not ended, and that another version lacks. Only
// the next occurrence lists its nodes.
func missing(of, from *musterv1.Reservation, now time.Time) []*musterv1.Allocation {
	return slices.DeleteFunc(ahead(of, now), func(a *musterv1.Allocation) bool {
		return slices.ContainsFunc(from.GetStatus().GetAllocations(), func(b *musterv1.Allocation) bool {
			sameTime := a.GetStart().AsTime().Equal(b.GetStart().AsTime()) && a.GetEnd().AsTime().Equal(b.GetEnd().AsTime())
			sameNodes := len(a.GetNodes()) == 0 || len(b.GetNodes()) == 0 || maps.Equal(a.GetNodes(), b.GetNodes())
			sameWork := a.GetStage() == b.GetStage() && maps.Equal(a.GetResources(), b.GetResources())
			return sameTime && sameNodes && sameWork && a.GetCluster() == b.GetCluster()
		})
	})
}

// explains reports whether the last command is one of the causes for which a reservation may lose its room.
func (c *Checker) explains(before, s State, r *musterv1.Reservation) bool {
	// What a protected job holds is lost to bookings, since nobody may evict it.
	protected := s.protectedCharges()
	return nodesExplain(before, s, r, protected) || limitsExplain(before, s, r, protected) || quotasExplain(before, s) ||
		c.olderOneExplains(before, s, r)
}

// nodesExplain reports whether a node that a reservation may have booked offers less now, or has protected pods.
func nodesExplain(before, s State, r *musterv1.Reservation, protected ledger) bool {
	beginsToCountPods := before.Level < level.BookedPods && s.Level >= level.BookedPods
	for _, a := range ahead(r, before.Now) {
		for _, node := range before.Nodes {
			mayBeBooked := len(a.GetNodes()) == 0 || a.GetNodes()[node.GetName()] > 0
			if node.GetCluster() != a.GetCluster() || !mayBeBooked {
				continue
			}
			gainsPodLimit := beginsToCountPods && node.PodSlots != nil
			hasProtectedPods := protected[account{cluster: node.GetCluster(), node: node.GetName()}] != nil
			if gainsPodLimit || hasProtectedPods || before.hasLost(node, s) {
				return true
			}
		}
	}
	return false
}

// limitsExplain reports whether a max above a reservation was lowered, or is filled by protected jobs and bookings.
func limitsExplain(before, s State, r *musterv1.Reservation, protected ledger) bool {
	for name := range path(r.GetQueue()) {
		if hasLowerMax(before.queue(name), s.queue(name)) || before.isOverbooked(name, protected) {
			return true
		}
	}
	return false
}

// quotasExplain reports whether some queue's guarantee, maxReserved or narrower quota has just been edited.
func quotasExplain(before, s State) bool {
	terms := func(queue *musterv1.Queue) *musterv1.Queue {
		return &musterv1.Queue{
			Guarantee: queue.GetGuarantee(), MaxReserved: queue.GetMaxReserved(), Clusters: queue.GetClusters(), GpuModels: queue.GetGpuModels(),
		}
	}
	return s.Level >= level.QuotaReviews && slices.ContainsFunc(s.Queues, func(queue *musterv1.Queue) bool {
		return !proto.Equal(terms(before.queue(queue.GetName())), terms(queue))
	})
}

// olderOneExplains reports whether an older reservation that had lost its own room may have taken that of r.
func (c *Checker) olderOneExplains(before, s State, r *musterv1.Reservation) bool {
	return slices.ContainsFunc(s.Reservations, func(other *musterv1.Reservation) bool {
		known := c.reservation(other.GetName())
		old := named(before.Reservations, other.GetName())
		isOlder := other.GetName() != r.GetName() && known.age <= c.reservation(r.GetName()).age
		return isOlder && known.displaced && old != nil && len(missing(other, old, s.Now)) > 0
	})
}

// isOverbooked reports whether what protected jobs hold and all that is booked add up to more than one of a queue's limits.
func (s State) isOverbooked(queue string, protected ledger) bool {
	all := ledger{}
	for _, r := range s.Reservations {
		for _, a := range ahead(r, s.Now) {
			if slices.Contains(slices.Collect(path(r.GetQueue())), queue) {
				all.add(account{queue: queue}, 1, a.GetResources())
				all.add(account{queue: queue, cluster: a.GetCluster()}, 1, a.GetResources())
				for model := range s.cluster(a.GetCluster()).GetStatus().GetGpuModels() { // A later occurrence does not list its nodes.
					all.add(account{queue: queue, model: model}, 1, a.GetResources())
				}
			}
		}
	}
	held := ledger{}
	for a, booked := range all {
		held[a] = protected[a]
		for name, amount := range protected[a] {
			booked[name] += amount
		}
	}
	return s.overrun(all, held) != ""
}

// hasLost reports whether one of a State's nodes offers less in a later State, or has other labels, taints or another GPU model.
func (s State) hasLost(node *musterv1.Node, later State) bool {
	then := later.node(node.GetCluster(), node.GetName())
	if s.isOpen(node) && !later.isOpen(then) {
		return true
	}
	left := room(then)
	for name, amount := range room(node) {
		if left[name] < amount {
			return true
		}
	}
	sameLabels := maps.Equal(node.GetLabels(), then.GetLabels())
	sameClusterLabels := maps.Equal(s.cluster(node.GetCluster()).GetLabels(), later.cluster(node.GetCluster()).GetLabels())
	sameModel := node.GetGpuModel() == then.GetGpuModel()
	return !sameLabels || !sameClusterLabels || !sameModel || len(then.GetTaints()) > len(node.GetTaints())
}

func hasLowerMax(old, queue *musterv1.Queue) bool {
	isLower := func(old, limit map[string]string) bool {
		for name, amount := range parse(limit) {
			if was, limited := parse(old)[name]; !limited || amount < was {
				return true
			}
		}
		return false
	}
	for cluster, local := range queue.GetClusters() {
		if isLower(old.GetClusters()[cluster].GetMax(), local.GetMax()) {
			return true
		}
	}
	return isLower(old.GetMax(), queue.GetMax())
}
