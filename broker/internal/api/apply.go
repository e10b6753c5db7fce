package api

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Apply(ctx context.Context, req *musterv1.ApplyRequest) (*musterv1.ApplyResponse, error) {
	w := s.begin(ctx)
	if err := check(req.GetDocuments(), "job-"+hex.EncodeToString(w.seed[:7])); err != nil {
		return nil, err
	}
	var commands []*logv1.Command
	for docs := range batch.Messages(req.GetDocuments()) {
		commands = append(commands, w.sign(&logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Rerun: req.GetRerun(), Documents: docs}}}))
	}

	if len(commands) > 1 {
		s.writing.Lock()
		defer s.writing.Unlock()
		view, err := s.view(ctx)
		if err == nil {
			err = try(view.Fork(), commands)
		}
		if err != nil {
			return nil, err
		}
	} else {
		s.writing.RLock()
		defer s.writing.RUnlock()
	}
	results, err := replica.Commit(ctx, s.Term, commands...)
	if err != nil {
		return nil, replica.Status(err)
	}
	response := new(musterv1.ApplyResponse)
	for _, result := range results {
		if result.Refusal != nil {
			return nil, shift(result.Refusal, len(response.Applied))
		}
		response.Applied = append(response.Applied, result.Applied...)
	}
	return response, nil
}

// check keeps bad documents out of the log, and names the jobs that have no name.
func check(docs []*musterv1.Document, name string) error {
	type identity struct{ job, queue, cluster, reservation string }
	seen := make(map[identity]int, len(docs))
	for i, doc := range docs {
		if job := doc.GetJob(); job != nil && job.GetName() == "" {
			if job.Name = name; len(docs) > 1 {
				job.Name += "-" + strconv.Itoa(i+1)
			}
		}
		if err := federation.Check(doc); err != nil {
			return shift(err, i)
		}
		id := identity{doc.GetJob().GetName(), doc.GetQueue().GetName(), doc.GetCluster().GetName(), doc.GetReservation().GetName()}
		if earlier, twice := seen[id]; twice && !proto.Equal(doc, docs[earlier]) {
			return &musterv1.Refusal{Document: int32(i), Field: "name", Message: fmt.Sprintf("is that of document %d too, which says otherwise; rename or remove one", earlier+1)}
		}
		seen[id] = i
	}
	return nil
}

// try finds a refusal before any command is logged. One command is all or nothing by itself; several are not.
func try(trial *federation.State, commands []*logv1.Command) error {
	done := 0
	for _, command := range commands {
		command.Time = time.Now().UnixNano()
		applied, err := trial.Apply(command)
		if err != nil {
			return shift(err, done)
		}
		done += len(applied)
	}
	return nil
}

// shift makes a refusal count documents from the start of the request.
func shift(err error, before int) error {
	refusal := musterv1.AsRefusal(err)
	refusal.Document += int32(before)
	return refusal
}
