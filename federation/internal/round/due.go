package round

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A reservation that has lost its room is urgent from this long before its next slot.
const urgentBefore = state.Time(10 * time.Minute)

// listDueReservations names a few reservations that are due to be booked again, to let go of their jobs, or to be pruned.
//
// Those to be booked again go by age. But thousands may lose their room at once, and take seconds to move. So those whose slots
// are about to begin go alone, before all others.
func (s *steps) listDueReservations() {
	var urgent, toRebook, toRevisit []string
	for appointment, name := range s.view.Agenda.All() {
		if appointment.Due > s.now {
			s.alarm.set(appointment.Due)
			break
		}
		r := s.view.DueForRebooking(name, s.now)
		switch {
		case r == nil:
			toRevisit = append(toRevisit, name)
		case r.LacksRoomBy(s.now, s.now+urgentBefore):
			urgent = append(urgent, name)
		default:
			toRebook = append(toRebook, name)
		}
	}
	if urgent != nil {
		toRebook = urgent
	}
	s.plan.proto.Tend = slices.Concat(s.firstFew(toRebook), s.firstFew(toRevisit))
}

func (s *steps) firstFew(names []string) []string {
	most := s.settings.Bounds.Value(bound.Rebookings)
	if len(names) <= most {
		return names
	}
	s.settings.Bounds.Reached(bound.Rebookings)
	return names[:most]
}
