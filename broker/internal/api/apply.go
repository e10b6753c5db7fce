package api

import (
	"context"
	"slices"
	"time"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A file is admitted again so often if the calendar changes while its reservations are planned.
const maxAdmissions = 5

func (s *server) Apply(ctx context.Context, req *musterv1.ApplyRequest) (*musterv1.ApplyResponse, error) {
	w := s.begin(ctx)
	commands, err := w.submits(req)
	if err != nil {
		return nil, w.withAllFaults(ctx, req, err)
	}
	isNoJob := func(doc *musterv1.Document) bool { return doc.GetJob() == nil }
	exclusive := len(commands) > 1 && w.caller.IsAdmin() && slices.ContainsFunc(req.GetDocuments(), isNoJob)
	f := &file{server: s, commands: commands, exclusive: exclusive}
	if err := w.inTurn(ctx, req, func() error { return f.apply(ctx) }); err != nil {
		return nil, w.withAllFaults(ctx, req, err)
	}
	return &musterv1.ApplyResponse{Applied: f.applied}, nil
}

// inTurn does some work on a request: at once, or in the caller's turn for planning if it has reservations.
func (w *write) inTurn(ctx context.Context, req *musterv1.ApplyRequest, work func() error) error {
	isReservation := func(doc *musterv1.Document) bool { return doc.GetReservation() != nil }
	if slices.ContainsFunc(req.GetDocuments(), isReservation) {
		return w.server.planning.run(ctx, w.caller.GetName(), work)
	}
	return work()
}

// A file is the Submits of one request, on their way to the log.
type file struct {
	server *server
	// commands are those that are not applied yet.
	commands []*logv1.Command
	// exclusive keeps other requests from coming between the commands.
	exclusive bool
	applied   []*musterv1.Applied
}

func (f *file) apply(ctx context.Context) (err error) {
	if len(f.commands) > 1 {
		// A refusal of several commands is not logged, so it must not rest on a deposed leader's View.
		if _, err := f.server.view(ctx); err != nil {
			return err
		}
		// A caller that goes away must not leave half of the file applied.
		var cancel context.CancelFunc
		ctx, cancel = f.server.Term.Bind(context.WithoutCancel(ctx))
		defer cancel()
	}
	for range maxAdmissions {
		if err = f.admitAndCommit(ctx); !federation.IsOutdated(err) {
			break
		}
	}
	return err
}

// admitAndCommit holds no lock while it admits, since to plan reservations can take seconds.
func (f *file) admitAndCommit(ctx context.Context) error {
	s := f.server
	// The log keeps the time of admission, and a reservation counts from it. So it comes from the checked clock.
	now, err := s.Term.Now()
	if err != nil {
		return replica.Status(err)
	}
	admitted, err := s.Replica.View.Get().Admit(now, f.commands...)
	if err != nil {
		return shift(err, len(f.applied))
	}
	if f.exclusive {
		s.writing.Lock()
		defer s.writing.Unlock()
		// Other requests may have come in since it was admitted.
		if _, err := try(s.Replica.View.Get().Fork(), admitted); err != nil {
			return shift(err, len(f.applied))
		}
	} else {
		s.writing.RLock()
		defer s.writing.RUnlock()
	}
	// The commands go one at a time, so that rounds and other callers get their turns.
	for _, command := range admitted {
		results, err := s.Term.Commit(ctx, command)
		if err != nil {
			return replica.Status(err)
		}
		if refusal := results[0].Refusal; refusal != nil {
			return shift(refusal, len(f.applied))
		}
		f.applied = append(f.applied, results[0].Applied...)
		f.commands = f.commands[1:]
	}
	return nil
}

// try applies admitted commands to a fork.
func try(trial *federation.State, commands []*logv1.Command) (all []*musterv1.Applied, _ error) {
	for _, command := range commands {
		command.Time = time.Now().UnixNano()
		applied, err := trial.Apply(command)
		if err != nil {
			return nil, shift(err, len(all))
		}
		all = append(all, applied...)
	}
	return all, nil
}

// shift makes a refusal count documents from the start of the request. The error may be nil.
func shift(err error, before int) *musterv1.Refusal {
	return fault.Edit(musterv1.AsRefusal(err), func(r *musterv1.Refusal) { r.Document += int32(before) })
}
