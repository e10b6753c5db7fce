package state

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A Booker gives a new version of a reservation its Series, or refuses it. The version that it updates, if any, is no longer in
// the calendar.
type Booker func(r, updated *Reservation) *musterv1.Refusal

// RecordReservation books the reservation of a checked document in a Submit, unless it is there already.
func (s *State) RecordReservation(cmd *logv1.Command, doc *musterv1.Reservation, book Booker) (*musterv1.Applied, *musterv1.Refusal) {
	applied := &musterv1.Applied{Change: musterv1.Applied_Created, Name: doc.GetName()}
	r := &Reservation{Owner: cmd.GetOwner(), Anchor: cmp.Or(Time(cmd.GetAdmitted()), s.Now)}

	old := s.Reservations.Get(doc.GetName())
	if old != nil && !callerOf(cmd).mayChange(old.Owner) {
		return nil, notOwner("reservation", doc.GetName(), old.Owner)
	}
	var updated *Reservation
	switch {
	case old == nil:
	case cmd.GetSubmit().GetRerun() && old.HasEnded(s.Now):
	case proto.Equal(old.Spec, doc):
		applied.Change = musterv1.Applied_Unchanged
		return applied, nil
	case old.Spec.GetQueue() != doc.GetQueue():
		return nil, cause.ReservationCannotMove.Conflict("queue", cause.Args{"queue": old.Spec.GetQueue()})
	default:
		updated = old
		applied.Change = musterv1.Applied_Updated
		r.Owner, r.Anchor = old.Owner, old.Anchor
	}

	if refusal := s.CheckLeaf(doc.GetQueue(), "reservation"); refusal != nil {
		return nil, refusal
	}
	for i, stage := range doc.GetStages() {
		if refusal := s.addFirstSeen(fmt.Sprintf("stages[%d].resources", i), stage.GetResources()); refusal != nil {
			return nil, refusal
		}
	}
	if old != nil {
		s.putReservation(old, nil)
	} else if refusal := s.checkRoomForReservation(cmd.GetSubmit(), r.Owner); refusal != nil {
		return nil, refusal
	}
	s.LastReservation++
	r.ID = s.LastReservation
	r.setSpec(doc, s.Resources)
	if refusal := book(r, updated); refusal != nil {
		return nil, refusal
	}
	s.replaceReservation(nil, r)
	if updated != nil {
		s.retryBroken()
	}
	return applied, nil
}

// recordPlanned books the room that the leader has found for a reservation, if all that it counted on is still so.
func (s *State) recordPlanned(cmd *logv1.Command, doc *musterv1.Reservation, planned *logv1.Resolution) (*musterv1.Applied, *musterv1.Refusal) {
	outdated := cause.Outdated.Conflict("", nil)
	applied, refusal := s.RecordReservation(cmd, doc, func(r, updated *Reservation) *musterv1.Refusal {
		var replaces uint64
		if updated != nil {
			replaces = uint64(updated.ID)
		}
		for _, record := range planned.GetSeries() {
			r.Series = append(r.Series, seriesOf(record))
		}
		if replaces != planned.GetReplaces() || r.HasEnded(s.Now) {
			return outdated
		}
		if fits, _ := s.Fits(r, r.Series, All); !fits {
			return outdated
		}
		return nil
	})
	if refusal == nil && applied.GetChange() == musterv1.Applied_Unchanged && len(planned.GetSeries()) > 0 {
		return nil, outdated // The answer would name a slot that was not booked.
	}
	return applied, refusal
}

func (s *State) deleteReservation(by caller, name string) *musterv1.Refusal {
	r := s.Reservations.Get(name)
	if r == nil {
		return NotFound("reservation", name)
	}
	if !by.mayChange(r.Owner) {
		return notOwner("reservation", name, r.Owner)
	}
	s.replaceReservation(r, nil)
	s.retryBroken()
	return nil
}

// reservationIn returns the name of a leaf queue's reservation that has not ended, or nothing.
func (v *View) reservationIn(leaf string) string {
	for name, r := range v.Reservations.All() {
		if r.Spec.GetQueue() == leaf && !r.HasEnded(v.Now) {
			return name
		}
	}
	return ""
}
