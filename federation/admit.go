package federation

import (
	"errors"
	"time"

	"github.com/muster-sched/muster/federation/internal/admit"
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Admit returns what to log for the commands of one request: one command for each. It checks and resolves their documents and
// plans their reservations, so that Apply has only to record them. That can take seconds.
//
// A command that is refused becomes one that records the refusal. But several Submits are one file, which must not be logged in
// part: their refusal is returned, and counts documents from the first.
//
// The View may be stale by the time that a command is applied. If the room of a reservation has gone by then, Apply refuses the
// command as IsOutdated, and the caller admits it again.
func (v *View) Admit(now time.Time, commands ...*logv1.Command) ([]*logv1.Command, error) {
	isFile := len(commands) > 1 && commands[0].GetSubmit() != nil
	if v.v.Level < level.Admission {
		if !isFile {
			return commands, nil
		}
		if refusal := v.Fork().try(now, commands); refusal != nil {
			return nil, asError(refusal)
		}
		return commands, nil
	}

	request := admit.NewRequest(v.v, state.Time(now.UnixNano()), isFile)
	admitted := make([]*logv1.Command, len(commands))
	documents := 0
	for i, command := range commands {
		var refusal *musterv1.Refusal
		admitted[i], refusal = request.Admit(command)
		if refusal != nil && isFile {
			refusal.Document += int32(documents)
			return nil, asError(refusal)
		}
		if refusal != nil {
			admitted[i] = request.Refuse(command, refusal)
		}
		documents += len(command.GetSubmit().GetDocuments())
	}
	return admitted, nil
}

// Faults returns a refusal that names all that is wrong with the documents of a Submit, up to musterv1.MaxFaults, or nil. It
// can take as long as Admit.
func (v *View) Faults(now time.Time, submit *logv1.Command) *musterv1.Refusal {
	return admit.NewRequest(v.v, state.Time(now.UnixNano()), true).Faults(submit)
}

// IsOutdated reports whether Apply refused a command only because the state had changed since Admit.
func IsOutdated(err error) bool {
	refusal, isRefusal := errors.AsType[*musterv1.Refusal](err)
	return isRefusal && cause.Outdated.Is(refusal.GetCause())
}

// try applies the commands of one file to a fork. A refusal counts documents from the first.
func (s *State) try(now time.Time, commands []*logv1.Command) *musterv1.Refusal {
	documents := 0
	for _, command := range commands {
		command.Time = now.UnixNano()
		applied, refusal := s.apply(command)
		if refusal != nil {
			refusal.Document += int32(documents)
			return refusal
		}
		documents += len(applied)
	}
	return nil
}
