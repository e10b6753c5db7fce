package state

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestATolerationCoversATaintAsInKubernetes(t *testing.T) {
	taint := []*musterv1.Taint{{Key: "k", Value: "v", Effect: "NoSchedule"}}
	for name, c := range map[string]struct {
		toleration *logv1.Toleration
		covers     bool
	}{
		"all is equal":              {&logv1.Toleration{Key: "k", Value: "v", Effect: "NoSchedule"}, true},
		"any effect":                {&logv1.Toleration{Key: "k", Value: "v"}, true},
		"any value":                 {&logv1.Toleration{Key: "k", AnyValue: true, Effect: "NoSchedule"}, true},
		"any value, beside another": {&logv1.Toleration{Key: "k", AnyValue: true, Value: "w"}, true},
		"another key":               {&logv1.Toleration{Key: "l", AnyValue: true}, false},
		"another value":             {&logv1.Toleration{Key: "k", Value: "w"}, false},
		"an empty value is not any": {&logv1.Toleration{Key: "k"}, false},
		"another effect":            {&logv1.Toleration{Key: "k", AnyValue: true, Effect: "NoExecute"}, false},
	} {
		assert.Equal(t, c.covers, tolerationsOf([]*logv1.Toleration{c.toleration}, nil).Cover(taint), name)
	}
}
