package spec

import (
	"strconv"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// The roles of a token.
const (
	Admin     = "admin"
	Submitter = "submitter"
	Viewer    = "viewer"
)

// Token checks a request for one.
func Token(req *musterv1.CreateTokenRequest) *musterv1.Refusal {
	var c checker
	c.name("name", req.Name, person)
	switch {
	case req.Role != Admin && req.Role != Submitter && req.Role != Viewer:
		c.fail("role", "%q is not a role; write admin, submitter or viewer", req.Role)
	case req.Role != Submitter && len(req.Queues) > 0:
		c.fail("queues", "only a submitter is held to queues; remove them, or change the role")
	case len(req.Queues) > musterv1.MaxLabels:
		c.fail("queues", "there are %d, and the limit is %d; name their parents", len(req.Queues), musterv1.MaxLabels)
	}
	for i, queue := range req.Queues {
		c.name("queues["+strconv.Itoa(i)+"]", queue, path)
	}
	if req.Ttl != "" {
		c.duration("ttl", &req.Ttl, time.Millisecond)
	}
	return c.first()
}

// ClusterName checks one.
func ClusterName(name string) *musterv1.Refusal {
	var c checker
	c.name("cluster", name, plainName)
	return c.first()
}
