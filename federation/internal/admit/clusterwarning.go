package admit

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/musterv1"
)

// droppedPolicyWarning is for a document that is about to replace its cluster's.
func droppedPolicyWarning(v *state.View, doc *musterv1.Cluster) string {
	c := v.Clusters.Get(doc.GetName())
	if c == nil || c.Deleted || c.Spec.GetKubernetes() == nil || doc.GetKubernetes() != nil {
		return ""
	}
	return "the document replaces one that had `kubernetes`, so what that allowed pods and its defaults are gone"
}

// allowanceWarning says which of a cluster's allowances does not have the effect that it seems to, if any.
func allowanceWarning(v *state.View, doc *musterv1.Cluster) string {
	for i, a := range doc.GetKubernetes().GetAllow() {
		if v.Clusters.Get(doc.GetName()).Abilities.Has(ability.Sandbox) {
			return "a simulated cluster allows all that could be allowed, so kubernetes.allow has no effect there"
		}
		if proto.Equal(a, &musterv1.PodAllowance{Queues: a.GetQueues()}) {
			return fmt.Sprintf("kubernetes.allow[%d] names nothing to allow", i)
		}
		for _, queue := range a.GetQueues() {
			if v.Queues.Get(queue) == nil {
				return fmt.Sprintf("there is no queue %q; kubernetes.allow[%d] counts for it once there is", queue, i)
			}
		}
	}
	return ""
}
