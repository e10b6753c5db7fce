package harness

import (
	"fmt"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Reservation returns the status of a reservation.
func (u User) Reservation(name string) *musterv1.ReservationStatus {
	u.T.Helper()
	r := new(musterv1.Reservation)
	u.Get(r, "reservation", name)
	return r.GetStatus()
}

// Book applies a reservation whose slot comes in a few seconds, and a gang of the same name for it. It returns the
// slot's start.
func (u User) Book(name, queue string, pods int) time.Time {
	u.T.Helper()
	reservation := fmt.Sprintf("{kind: Reservation, name: %s, queue: %s, arrival: +4s, deadline: +5m, maxClusters: 2, "+
		"stages: [{count: %d, resources: {cpu: 1}, duration: 4m}]}", name, queue, pods)
	u.Apply(reservation, Script(name, pods, "true", "maxClusters: 2", "queue: "+queue, "reservation: "+name))
	return u.Reservation(name).GetAllocations()[0].GetStart().AsTime()
}
