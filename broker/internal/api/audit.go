package api

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// An audit line names this many of the documents of an Apply, or of the jobs that were changed.
	auditedNames = 100
	// It holds this many bytes of any other request.
	auditedBytes = 4096
)

// audit logs who asked for what. It leaves out documents' contents, responses and messages, which may hold secrets.
func (s *server) audit(caller auth.Caller, call string, request, response any, err error) {
	var what string
	switch request := request.(type) {
	case *musterv1.ApplyRequest:
		applied, _ := response.(*musterv1.ApplyResponse)
		what = describeApplied(request.GetDocuments(), applied.GetApplied())
	case proto.Message:
		text, _ := protojson.Marshal(request) // it was decoded
		what = fmt.Sprintf("%.*s", auditedBytes, text)
	}
	if changed, _ := response.(*musterv1.ChangeJobsResponse); len(changed.GetApplied()) > 0 {
		what += ": " + describeChanged(changed.GetApplied())
	}
	s.Log.Info("audit", "who", caller.GetName(), "call", call, "what", what, "result", status.Code(err).String())
}

func describeApplied(docs []*musterv1.Document, applied []*musterv1.Applied) string {
	var parts []string
	for i, a := range applied[:min(len(applied), auditedNames)] {
		part := docs[i].KindName() + " " + a.GetName()
		if a.GetId() != "" {
			part += " " + a.GetId()
		}
		parts = append(parts, part+" "+strings.ToLower(a.GetChange().String()))
	}
	if len(parts) < len(docs) {
		parts = append(parts, fmt.Sprint(len(docs), " documents in all"))
	}
	return strings.Join(parts, ", ")
}

func describeChanged(jobs []*musterv1.Applied) string {
	var parts []string
	for _, job := range jobs[:min(len(jobs), auditedNames)] {
		parts = append(parts, "job "+job.GetName()+" "+job.GetId()+" "+strings.ToLower(job.GetChange().String()))
	}
	if len(parts) < len(jobs) {
		parts = append(parts, fmt.Sprint(len(jobs), " jobs in all"))
	}
	return strings.Join(parts, ", ")
}
