package api

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Apply(ctx context.Context, req *musterv1.ApplyRequest) (*musterv1.ApplyResponse, error) {
	w, docs := s.begin(ctx), req.GetDocuments()
	commands, err := w.submits(req)
	if err != nil {
		return nil, err
	}
	lock := s.writing.RLocker()
	if len(commands) > 1 && w.caller.IsAdmin() && slices.ContainsFunc(docs, func(doc *musterv1.Document) bool { return doc.GetJob() == nil }) {
		lock = &s.writing
	}
	lock.Lock()
	defer lock.Unlock()
	if len(commands) > 1 {
		view, err := s.view(ctx)
		if err == nil {
			_, err = try(ctx, view.Fork(), commands)
		}
		if err != nil {
			return nil, err
		}
		// A caller that goes away must not leave half of it applied.
		var cancel context.CancelFunc
		ctx, cancel = s.Term.Bind(context.WithoutCancel(ctx))
		defer cancel()
	}
	// One at a time, so that rounds and other callers get their turns.
	response := new(musterv1.ApplyResponse)
	for _, command := range commands {
		results, err := s.Term.Commit(ctx, command)
		if err != nil {
			return nil, replica.Status(err)
		} else if results[0].Refusal != nil {
			return nil, shift(results[0].Refusal, len(response.Applied))
		}
		response.Applied = append(response.Applied, results[0].Applied...)
	}
	return response, nil
}

// submits returns the commands of a request.
func (w *write) submits(req *musterv1.ApplyRequest) (commands []*logv1.Command, _ error) {
	docs := req.GetDocuments()
	if len(docs) > w.server.Limits.Documents {
		return nil, cause.TooManyDocuments.Err(cause.Args{"documents": len(docs), "limit": w.server.Limits.Documents})
	}
	if err := w.check(docs); err != nil {
		return nil, err
	}
	for part := range batch.Messages(docs) {
		submit := &logv1.Submit{Rerun: req.GetRerun(), Documents: part, MaxOwnerJobs: int64(w.server.Limits.OwnerJobs), MaxQueueJobs: int64(w.server.Limits.QueueJobs)}
		command := w.sign(&logv1.Command{Op: &logv1.Command_Submit{Submit: submit}})
		if err := w.server.Roster.Allow(command); err != nil {
			return nil, err
		}
		commands = append(commands, command)
	}
	return commands, nil
}

// check keeps bad documents out of the log, and names the jobs that have no name.
func (w *write) check(docs []*musterv1.Document) error {
	name := "job-" + hex.EncodeToString(w.seed[:7])
	type identity struct{ job, queue, cluster, reservation string }
	seen := make(map[identity]int, len(docs))
	for i, doc := range docs {
		if job := doc.GetJob(); job != nil && job.GetName() == "" {
			if job.Name = name; len(docs) > 1 {
				job.Name += "-" + strconv.Itoa(i+1)
			}
		}
		if err := cmp.Or(federation.Check(doc), mayApply(w.caller, doc)); err != nil {
			return shift(err, i)
		}
		id := identity{doc.GetJob().GetName(), doc.GetQueue().GetName(), doc.GetCluster().GetName(), doc.GetReservation().GetName()}
		if earlier, twice := seen[id]; twice && !proto.Equal(doc, docs[earlier]) {
			return shift(cause.NameTwice.Err(cause.Args{"other": earlier + 1}), i)
		}
		seen[id] = i
	}
	return nil
}

// try finds a refusal before any command is logged. One command is all or nothing by itself; several are not.
func try(ctx context.Context, trial *federation.State, commands []*logv1.Command) (all []*musterv1.Applied, _ error) {
	for _, command := range commands {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		command.Time = time.Now().UnixNano()
		applied, err := trial.Apply(command)
		if err != nil {
			return nil, shift(err, len(all))
		}
		all = append(all, applied...)
	}
	return all, nil
}

// shift makes a refusal count documents from the start of the request.
func shift(err error, before int) error {
	refusal := musterv1.AsRefusal(err)
	refusal.Document += int32(before)
	return refusal
}
