// Package admit prepares commands for the log. It runs on the leader only, on a View and off the loops that serve others.
//
// It checks documents and puts them in canonical form, works out what pods with a Kubernetes overlay take, and plans
// reservations. What it works out for a document is that document's resolution. The log gets both, so package state need only
// look for conflicts and record. The rules here are therefore free to change, except as far as package level1 uses them.
package admit

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// One request must take less than this much work, in the nodes, entries and steps of the calendar that are looked at.
const (
	// maxPlanning bounds the leader's searches.
	maxPlanning = 150_000_000
	// maxRechecking bounds what Apply does to see that the room is still free, on every broker and at every restart.
	maxRechecking = 10_000_000
)

// A Request admits the commands of one request, in order. Each sees the effect of the Submits before it.
type Request struct {
	view *state.View
	now  state.Time
	// isFile means that the request is several Submits. The log takes them one by one, so none may be left for Apply to refuse.
	isFile bool
	// fork is made from the view for the first Submit that needs one.
	fork                 *state.State
	planning, rechecking *work.Budget
}

// NewRequest returns a Request that is admitted on a View, at the given time.
func NewRequest(v *state.View, now state.Time, isFile bool) *Request {
	return &Request{
		view:       v,
		now:        v.TimeAt(now),
		isFile:     isFile,
		planning:   work.NewBudget(maxPlanning - 1),
		rechecking: work.NewBudget(maxRechecking - 1),
	}
}

// Admit returns the command that is to be logged in place of cmd, or else why there is none. It puts cmd's documents in canonical
// form, and otherwise leaves it as it is, so that it can be admitted again.
func (r *Request) Admit(cmd *logv1.Command) (*logv1.Command, *musterv1.Refusal) {
	switch op := cmd.GetOp().(type) {
	case *logv1.Command_Submit:
		return r.submit(cmd)
	case *logv1.Command_Join, *logv1.Command_Inventory, *logv1.Command_CreateToken, *logv1.Command_Enrol:
		admitted := r.envelope(cmd)
		admitted.Op = op
		return admitted, Check(r.view, cmd)
	}
	return cmd, nil
}

// Refuse returns the command that records a refusal of cmd.
func (r *Request) Refuse(cmd *logv1.Command, refusal *musterv1.Refusal) *logv1.Command {
	refused := r.envelope(cmd)
	refused.Op = &logv1.Command_Refusal{Refusal: refusal}
	return refused
}

// envelope returns an admitted command that is of the same request as cmd, and has no operation yet.
func (r *Request) envelope(cmd *logv1.Command) *logv1.Command {
	return &logv1.Command{
		Time:     int64(r.now),
		Admitted: max(int64(r.now), 1),
		Owner:    cmd.GetOwner(),
		Request:  cmd.GetRequest(),
		Confined: cmd.GetConfined(),
	}
}

func (r *Request) submit(cmd *logv1.Command) (*logv1.Command, *musterv1.Refusal) {
	if r.view.Answered(cmd.GetRequest()) {
		// Apply answers from the receipt. If that has expired by then, the leader admits the request again.
		return r.Refuse(cmd, cause.Outdated.Conflict("", nil)), nil
	}
	asked := cmd.GetSubmit()
	resolved := &logv1.Submit{
		Rerun:                asked.GetRerun(),
		Documents:            asked.GetDocuments(),
		MaxOwnerJobs:         asked.GetMaxOwnerJobs(),
		MaxQueueJobs:         asked.GetMaxQueueJobs(),
		MaxOwnerMib:          asked.GetMaxOwnerMib(),
		MaxOwnerReservations: asked.GetMaxOwnerReservations(),
		OthersJobs:           asked.GetOthersJobs(),
	}
	admitted := r.envelope(cmd)
	admitted.Op = &logv1.Command_Submit{Submit: resolved}

	var refusal *musterv1.Refusal
	if r.isFile || slices.ContainsFunc(asked.GetDocuments(), restsOnTheState) {
		resolved.Resolutions, refusal = r.resolveOnFork(admitted)
	} else {
		resolved.Resolutions, refusal = resolveJobs(r.view, asked.GetDocuments())
	}
	return admitted, refusal
}

// restsOnTheState reports whether a document must be recorded to be resolved. An ordinary job need not, so most
// Submits need no fork.
func restsOnTheState(doc *musterv1.Document) bool {
	return doc.GetJob() == nil || doc.GetJob().GetReservation() != ""
}

// resolveOnFork resolves a Submit by recording it on the fork.
func (r *Request) resolveOnFork(cmd *logv1.Command) ([]*logv1.Resolution, *musterv1.Refusal) {
	if r.fork == nil {
		r.fork = r.view.Fork()
	}
	submission := Submission{Planning: reserve.Options{Budget: r.planning}, Rechecking: r.rechecking}
	_, refusal := r.fork.Apply(cmd, submission.Record)
	return submission.resolutions, refusal
}

// resolveJobs checks and resolves ordinary jobs without recording them. It leaves it to Apply to find conflicts.
func resolveJobs(v *state.View, docs []*musterv1.Document) (resolutions []*logv1.Resolution, _ *musterv1.Refusal) {
	for i, doc := range docs {
		if refusal := fault.First(spec.Document(doc, v.Level)); refusal != nil {
			refusal.Document = int32(i)
			return nil, refusal
		}
		overlays := spec.Overlays(doc.GetJob())
		warning := jobWarning(v, doc.GetJob(), overlays)
		if overlays != nil || warning != "" {
			resolutions = append(resolutions, &logv1.Resolution{Document: int32(i), Overlays: overlays, Warning: warning})
		}
	}
	return resolutions, nil
}

// Check refuses a command, other than a Submit, that is wrong whatever the state. It puts what it checks in canonical form.
func Check(v *state.View, cmd *logv1.Command) *musterv1.Refusal {
	switch op := cmd.GetOp().(type) {
	case *logv1.Command_Join:
		if op.Join.GetCluster() == nil || op.Join.GetAgent() == nil {
			return spec.Invalid("", "a join needs a cluster and an agent")
		}
		return spec.Joining(op.Join.GetCluster(), v.StatedAbilities(op.Join) != nil)
	case *logv1.Command_Inventory:
		for _, node := range op.Inventory.GetPut() {
			if refusal := spec.Node(node); refusal != nil {
				return refusal
			}
		}
	case *logv1.Command_CreateToken:
		if op.CreateToken.GetRequest() == nil {
			return spec.Invalid("", "no token is asked for")
		}
		return spec.Token(op.CreateToken.GetRequest())
	case *logv1.Command_Enrol:
		return spec.ClusterName(op.Enrol.GetCluster())
	}
	return nil
}
