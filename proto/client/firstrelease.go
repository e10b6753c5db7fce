package client

import (
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file is the only place where the client or the CLI reads a broker's words. It serves brokers of the first release,
// which send no causes and whose words can no longer change, and answers that were stored at feature level 1.

var missingThing = regexp.MustCompile(`^there is no (\w+) "([^"]+)"`)

// firstReleaseCauses returns the causes that a later broker would have sent with an error, as far as clients act on them.
func firstReleaseCauses(err error) (causes []*musterv1.Cause) {
	if refusal := musterv1.AsRefusal(err); refusal != nil {
		return firstReleaseRefusal(refusal)
	}
	s := status.Convert(err)
	if s.Code() == codes.Unavailable && strings.HasPrefix(s.Message(), "there is no quorum") {
		causes = append(causes, &musterv1.Cause{Code: "NoQuorum"})
	}
	if strings.Contains(s.Message(), inDoubtWords) {
		causes = append(causes, &musterv1.Cause{Code: inDoubtCode})
	}
	return causes
}

func firstReleaseRefusal(refusal *musterv1.Refusal) []*musterv1.Cause {
	match := missingThing.FindStringSubmatch(refusal.GetMessage())
	if match == nil {
		return nil
	}
	kind, name := match[1], match[2]
	switch refusal.GetField() {
	case "queue":
		return []*musterv1.Cause{{Code: "NoSuchQueue", Args: map[string]string{"queue": name}}}
	case "reservation":
		return []*musterv1.Cause{{Code: "NoSuchReservation", Args: map[string]string{"reservation": name}}}
	default:
		return []*musterv1.Cause{{Code: "NotFound", Args: map[string]string{"kind": kind, "name": name}}}
	}
}
