package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Apply(ctx context.Context, req *musterv1.ApplyRequest) (*musterv1.ApplyResponse, error) {
	// Each job keeps the id, so its length is not left to the caller.
	sum := sha256.Sum256([]byte(cmp.Or(req.GetRequestId(), rand.Text())))
	request := hex.EncodeToString(sum[:12])
	if err := check(req.GetDocuments(), request); err != nil {
		return nil, err
	}
	var commands []*logv1.Command
	for docs := range batch.Messages(req.GetDocuments()) {
		submit := &logv1.Submit{Owner: auth.Caller(ctx), Request: request, Rerun: req.GetRerun(), Documents: docs}
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Submit{Submit: submit}})
	}

	if len(commands) > 1 {
		s.writing.Lock()
		defer s.writing.Unlock()
	} else {
		s.writing.RLock()
		defer s.writing.RUnlock()
	}
	view, err := s.view(ctx)
	if err == nil && len(commands) > 1 {
		err = try(view.Fork(), commands)
	}
	if err != nil {
		return nil, err
	}
	results, err := s.commit(ctx, commands...)
	if err != nil {
		return nil, err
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

// check keeps bad documents out of the log. It names the jobs that have no name after the request, so that a request
// that is sent again finds the jobs that it made.
func check(docs []*musterv1.Document, request string) error {
	for i, doc := range docs {
		if job := doc.GetJob(); job != nil && job.GetName() == "" {
			job.Name = "job-" + request[:14]
			if len(docs) > 1 {
				job.Name += "-" + strconv.Itoa(i+1)
			}
		}
		if err := federation.Check(doc); err != nil {
			return shift(err, i)
		}
	}
	return nil
}

// try finds a refusal before any command is logged. One command is all or nothing by itself; several are not.
func try(trial *federation.State, commands []*logv1.Command) error {
	done := 0
	for _, command := range commands {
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
