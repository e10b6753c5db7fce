// Package musterv1 is Muster's admin API: the documents, and the gRPC service that takes them.
// Package client connects to it.
package musterv1

import (
	_ "embed" // for the OpenAPI file

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

//go:embed admin.swagger.json
var openAPI string

// OpenAPI returns the description of the JSON API, in OpenAPI 2.
func OpenAPI() string { return openAPI }

// KindName returns "job", "queue" and so on, or nothing for an empty document.
func (d *Document) KindName() string {
	m := d.ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); field != nil {
		return string(field.Name())
	}
	return ""
}

// Finished reports whether a job in this state has ended. It runs again only if it is requeued.
func (s JobStatus_State) Finished() bool {
	return s == JobStatus_Succeeded || s == JobStatus_Failed || s == JobStatus_Cancelled
}

// Total counts the tasks in all states.
func (c *TaskCounts) Total() int32 {
	return c.GetPending() + c.GetRunning() + c.GetSucceeded() + c.GetFailed() + c.GetCancelled()
}

// Error gives the field, if there is one, and what is wrong with it.
func (r *Refusal) Error() string {
	if r.GetField() == "" {
		return r.GetMessage()
	}
	return r.GetField() + ": " + r.GetMessage()
}

// GRPCStatus is the status under which the refusal travels.
func (r *Refusal) GRPCStatus() *status.Status {
	code := map[Refusal_Kind]codes.Code{
		Refusal_Invalid:   codes.InvalidArgument,
		Refusal_NotFound:  codes.NotFound,
		Refusal_Conflict:  codes.FailedPrecondition,
		Refusal_Forbidden: codes.PermissionDenied,
		Refusal_Exhausted: codes.ResourceExhausted,
	}[r.GetKind()]
	plain := status.New(code, r.Error())
	if detailed, err := plain.WithDetails(r); err == nil {
		return detailed
	}
	return plain
}

// AsRefusal returns the Refusal that err is or carries, or nil.
func AsRefusal(err error) *Refusal {
	for _, detail := range status.Convert(err).Details() {
		if r, ok := detail.(*Refusal); ok {
			return r
		}
	}
	return nil
}

// The values of a Job's interactive.
const (
	InteractiveStdin    = "stdin"
	InteractiveTerminal = "terminal"
)
