package api

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A refusal travels in gRPC's trailers, of which many clients take only 8 KiB, in base 64.
const maxRefusalBytes = 4608

// withAllFaults adds to the refusal of a request whatever else is wrong with its documents, by the state too. It returns any
// other error as it is.
func (w *write) withAllFaults(ctx context.Context, req *musterv1.ApplyRequest, err error) error {
	refusal := musterv1.AsRefusal(err)
	if refusal == nil {
		return err
	}
	var faults fault.List
	faults.Add(refusal)
	view := w.server.Replica.View.Get()
	if view.Level() >= level.AllFaults && mayHaveMore(req, refusal) {
		submit := &logv1.Submit{Rerun: req.GetRerun(), Documents: req.GetDocuments()}
		command := &logv1.Command{Owner: w.caller.GetName(), Confined: !w.caller.IsAdmin(), Op: &logv1.Command_Submit{Submit: submit}}
		// A caller that has gone meanwhile needs no more faults.
		_ = w.inTurn(ctx, req, func() error {
			faults.Add(view.Faults(time.Now(), command))
			return nil
		})
	}
	all := faults.Refusal()
	slices.SortStableFunc(all.Others, func(a, b *musterv1.Refusal) int { return int(a.GetDocument() - b.GetDocument()) })
	for len(all.Others) > 0 && proto.Size(all) > maxRefusalBytes {
		all.Others, all.Incomplete = all.Others[:len(all.Others)-1], true
	}
	return all
}

// mayHaveMore reports whether a refused request is worth a trial on the state. One that is past a limit, or past what its
// caller may do, gets no more work.
func mayHaveMore(req *musterv1.ApplyRequest, refusal *musterv1.Refusal) bool {
	isBarred := func(r *musterv1.Refusal) bool {
		return r.GetKind() == musterv1.Refusal_Exhausted || r.GetKind() == musterv1.Refusal_Forbidden
	}
	hasHadItsTrial := len(req.GetDocuments()) == 1 && refusal.GetKind() == musterv1.Refusal_Conflict
	return !refusal.GetIncomplete() && !hasHadItsTrial && !slices.ContainsFunc(fault.Each(refusal), isBarred)
}
