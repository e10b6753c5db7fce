package admit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// refuseBooking says what stopped a request for room, and when it would fit.
func refuseBooking(v *state.View, r *state.Reservation, planner *reserve.Planner, request calendar.Request, why *calendar.Refusal) *musterv1.Refusal {
	if why.Cause == calendar.GaveUp {
		return tooManyWaves()
	}
	if refusal := neverFits(v, r, planner.Clusters); refusal != nil {
		return refusal
	}
	if least, has := planner.Needs(request); has < least {
		return cause.WindowAlmostOver.Invalid("deadline", cause.Args{"window": time.Duration(has), "needs": time.Duration(least)})
	}

	code, args := obstacle(planner, request, why)
	args["start"] = state.FormatTime(request.Window.Start)
	args["end"] = state.FormatTime(request.Window.End)

	latest := v.Now + state.Horizon
	if r.Period > 0 {
		latest = request.Window.Start + r.Period
	}
	earliest := planner.Earliest(request, latest)
	switch {
	case earliest == 0 && planner.Budget.Exhausted(): // Nobody knows whether it would fit later.
	case earliest == 0:
		args["later"] = "never"
	case code == cause.StagesApart || code == cause.OverAverage:
		args["later"], args["earliest"] = "arrival", state.FormatTime(earliest)
	default:
		args["later"], args["earliest"] = "deadline", state.FormatTime(earliest)
	}
	return code.Conflict("", args)
}

// tooManyWaves refuses a reservation whose stages would have to be booked in too many separate stretches of time.
func tooManyWaves() *musterv1.Refusal {
	return cause.TooManyWaves.Invalid("stages", cause.Args{"limit": reserve.MaxAllocations, "limitInAll": reserve.MaxUnrolled})
}

// obstacle names what is in the way of a request that would fit an empty calendar.
func obstacle(planner *reserve.Planner, request calendar.Request, why *calendar.Refusal) (cause.Code, cause.Args) {
	if request.Combine == calendar.OrderNoGap {
		withGaps := request
		withGaps.Combine = calendar.Order
		if _, refusal := planner.Book(withGaps); refusal == nil {
			return cause.StagesApart, cause.Args{}
		}
	}
	if why.Cause == calendar.OverAverage {
		return cause.OverAverage, why.Limit.Args()
	}
	if why.Cause == calendar.OverLimit {
		return cause.OverLimit, why.Limit.Args()
	}
	limit, isLimited := planner.Obstacle(request)
	switch {
	case limit != nil:
		return cause.OverLimit, limit.Name.Args()
	case isLimited:
		return cause.OverAllLimits, cause.Args{}
	}
	return cause.NodesBooked, cause.Args{}
}

// neverFits refuses a reservation whose gangs are too large for its clusters even when nothing is booked.
func neverFits(v *state.View, r *state.Reservation, clusters []calendar.Cluster) (first *musterv1.Refusal) {
	if len(clusters) == 0 {
		return cause.NoClusterMatches.Conflict("clusterSelector", nil)
	}
	for i := range r.Stages {
		refusal := stageNeverFits(v, r, i, clusters)
		if refusal == nil && r.Combine == calendar.Any {
			return nil
		}
		first = cmp.Or(first, refusal)
	}
	return first
}

func stageNeverFits(v *state.View, r *state.Reservation, i int, clusters []calendar.Cluster) *musterv1.Refusal {
	stage, at := r.Stages[i], fmt.Sprintf("stages[%d].", i)
	if name := unofferedBy(v, r, i); name != "" {
		args := cause.Args{"resource": name}
		if nearest := v.NearestResource(name); nearest != "" {
			args["nearest"] = nearest
		}
		return cause.ResourceNotOffered.Conflict(at+"resources", args)
	}
	if unknown, nearest := v.UnknownModels(stage.Models); unknown != nil && len(unknown) == len(stage.Models) {
		return cause.ModelNotOffered.Conflict(at+"gpuModels", cause.Args{"model": unknown[0], "nearest": nearest})
	}
	most, inAll := 0, 0
	for narrowed := range calendar.WithOneModel([]calendar.Stage{stage}) {
		spanned, all := roomFor(narrowed[0], clusters, r.MaxClusters)
		most, inAll = max(most, spanned), max(inAll, all)
	}

	size := v.Resources.Describe(stage.Size)
	switch {
	case most >= stage.Gang:
		return nil
	case inAll == 0:
		return cause.PodTooLarge.Conflict(at+"resources", cause.Args{"size": size})
	}
	args := cause.Args{"gang": stage.Gang, "size": size, "maxClusters": r.MaxClusters, "room": most, "roomInAll": inAll}
	return cause.GangTooLarge.Conflict(at+"gang", args)
}

// roomFor returns how many of a stage's pods the clusters that one gang may span take when nothing is booked, and how many all do.
func roomFor(stage calendar.Stage, clusters []calendar.Cluster, maxClusters int) (most, inAll int) {
	networks := map[string][][]int{}
	for _, c := range clusters {
		pods := podsIn(c, stage)
		networks[c.Network] = append(networks[c.Network], []int{pods})
		inAll += pods
	}
	for _, room := range networks {
		most = max(most, gang.Most(room, 0, maxClusters))
	}
	return most, inAll
}

// unofferedBy returns a resource of stage i that no node has, or nothing. Level 1 stores a refusal's words, and has none for that.
func unofferedBy(v *state.View, r *state.Reservation, i int) string {
	if v.Level < level.OfferedResources {
		return ""
	}
	stage := r.Stages[i]
	for kind, amount := range stage.Size {
		if amount > 0 && !v.Offers(v.Resources[kind]) {
			return v.Resources[kind]
		}
	}
	return stage.Unoffered
}

// podsIn returns how many of a stage's pods a cluster takes when nothing is booked.
func podsIn(c calendar.Cluster, stage calendar.Stage) (pods int) {
	for _, n := range c.Nodes() {
		if stage.Suits(n.Model, n.Labels, n.Taints) {
			room := resource.Room{Free: n.Capacity, Pods: cmp.Or(n.MaxPods, stage.Count)}
			pods += min(room.Holds(stage.Size), stage.Count)
		}
	}
	return pods
}
