package client

import (
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	inDoubtCode = "InDoubt"
	// Programs that were built with the first release look for these words, so they stay as they are.
	inDoubtWords = "may or may not have taken effect"
)

// FindCause returns the cause with a code among those of a call's error, or nil. docs/api.md lists the codes.
//
// Brokers of the first release send no causes. From those it knows only InDoubt, NoQuorum, NotFound, NoSuchQueue and
// NoSuchReservation, and NoQuorum has no arguments.
func FindCause(err error, code string) *musterv1.Cause {
	for _, cause := range causes(err) {
		if cause.GetCode() == code {
			return cause
		}
	}
	return nil
}

// InDoubt reports whether an error is that of a write which may have taken effect, or may yet.
func InDoubt(err error) bool { return FindCause(err, inDoubtCode) != nil }

// causes returns those of an error. It has two if the client has added its own doubt to what a broker said.
func causes(err error) []*musterv1.Cause {
	var found []*musterv1.Cause
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *musterv1.Cause:
			found = append(found, detail)
		case *musterv1.Refusal:
			if detail.GetCause() != nil {
				found = append(found, detail.GetCause())
			}
		}
	}
	if len(found) == 0 {
		return firstReleaseCauses(err)
	}
	return found
}

// withDoubt adds to an error that its request may have taken effect.
func withDoubt(err error) error {
	original := status.Convert(err)
	doubted := status.Newf(original.Code(), "%s; the request %s", original.Message(), inDoubtWords)
	for _, cause := range append(causes(err), &musterv1.Cause{Code: inDoubtCode}) {
		if detailed, err := doubted.WithDetails(cause); err == nil {
			doubted = detailed
		}
	}
	return doubted.Err()
}
