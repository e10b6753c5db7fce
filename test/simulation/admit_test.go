package simulation

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The API admits a request so often while Apply finds it outdated.
const maxAdmissions = 5

var (
	admissionIsSlow   = fault("the leader takes up to 40 s to admit a request")
	admissionOutdated = outcome("an admission is outdated when it is applied")
	admittedAgain     = outcome("a request is admitted again, and accepted")
	levelRoseInFlight = outcome("the level rises between a command's admission and its Apply")
)

// A call is one try of a request at one leader. It does what package broker/internal/api does: it admits the command on the
// leader's View, which goes stale while that takes its time, and then commits what has come of it.
type call struct {
	*term
	command *logv1.Command
	// takes is how long each admission does.
	takes      time.Duration
	admissions int
	// then gets the answer. It is not called if the leader fails, or gives up.
	then func(*answer)
}

func (c *call) admit() {
	now, err := c.checkedClock()
	if err != nil {
		return // The request goes to the next leader.
	}
	c.admissions++
	view := c.state.View()
	admitted := must(view.Admit(now, proto.CloneOf(c.command)))
	c.requireAdmitted(view.Level(), admitted)
	c.after(min(c.takes, max(storm-c.now, c.moment())), func() {
		if c.serves() {
			_ = c.propose(c.receive, admitted...) // An error means that the leader's clock has gone wrong.
		}
	})
}

func (c *call) receive(a *answer) {
	if a == nil {
		return
	}
	if !federation.IsOutdated(a.refusal) {
		c.reachIf(c.admissions > 1 && a.refusal == nil, admittedAgain)
		c.then(a)
		return
	}
	c.reach(admissionOutdated)
	if c.admissions < maxAdmissions {
		c.admit()
	}
}

// admissionTime is mostly long for a reservation, which has to be planned.
func (w *world) admissionTime(command *logv1.Command) time.Duration {
	chance := 0.02
	for _, doc := range command.GetSubmit().GetDocuments() {
		if doc.GetReservation() != nil {
			chance = 0.5
		}
	}
	if w.strikes(chance, admissionIsSlow) {
		return w.outage()
	}
	return w.moment() / 10
}

// fallsBackOnLevel1 reports whether every broker would have to check a command for itself.
func fallsBackOnLevel1(command *logv1.Command) bool {
	switch command.GetOp().(type) {
	case *logv1.Command_Submit, *logv1.Command_Join, *logv1.Command_Inventory, *logv1.Command_CreateToken, *logv1.Command_Enrol:
		return command.GetAdmitted() == 0
	}
	return false
}

// requireAdmitted takes the level that was in force when the leader began to work out the commands. Every command passes here
// on its way to the log.
func (w *world) requireAdmitted(inForce uint32, commands []*logv1.Command) {
	for _, command := range commands {
		w.require(inForce < level.Admission || !fallsBackOnLevel1(command), "the leader logs a command that it has not admitted: %v", command)
	}
}

// tryOnFork admits a command, and applies it to a fork of the View.
func tryOnFork(view *federation.View, now time.Time, command *logv1.Command) (*federation.State, []*musterv1.Applied, error) {
	admitted := must(view.Admit(now, command))[0]
	admitted.Time = now.UnixNano()
	fork := view.Fork()
	applied, err := fork.Apply(admitted)
	return fork, applied, err
}
