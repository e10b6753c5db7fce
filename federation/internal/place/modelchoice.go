package place

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// A search for a shape finds room on all the models that its sets may have. To give a set one model, it makes another search, for a
// narrower shape.

// A setOnModel is one model for one of a shape's sets.
type setOnModel struct {
	set   int
	model string
}

// A narrowing is that, with the shape's key.
type narrowing struct {
	shape string
	setOnModel
}

// shapeOn returns a shape whose set i has one model.
func (x *Index) shapeOn(shape *state.Shape, i int, model string) *state.Shape {
	key := narrowing{shape.Key, setOnModel{i, model}}
	narrowed := x.narrowed[key]
	if narrowed == nil {
		if x.narrowed == nil || len(x.narrowed) >= x.Bounds.Value(bound.CachedOffers) {
			x.narrowed = map[narrowing]*state.Shape{}
		}
		narrowed = shape.WithModels(i, model)
		x.narrowed[key] = narrowed
	}
	return narrowed
}

// withShape returns the request for another shape of its job.
func (r *Request) withShape(shape *state.Shape) *Request {
	other := *r
	other.Shape = shape
	return &other
}

// WithOneModel yields a request once for each way to give one model to each of its sets that names several, the best first.
func (x *Index) WithOneModel(r *Request) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		i := r.Shape.Undecided()
		if i < 0 {
			yield(r)
			return
		}
		for _, model := range r.Shape.Sets[i].Models {
			if x.gpuModel(model) == nil {
				continue
			}
			for each := range x.WithOneModel(r.withShape(x.shapeOn(r.Shape, i, model))) {
				if !yield(each) {
					return
				}
			}
		}
	}
}

// on returns the search in which set i has one model.
func (s *Search) on(i int, model string) *Search {
	key := setOnModel{i, model}
	if s.narrower[key] == nil {
		if s.narrower == nil {
			s.narrower = map[setOnModel]*Search{}
		}
		request := s.request.withShape(s.index.shapeOn(s.shape, i, model))
		request.Budget = s.budget
		s.narrower[key] = s.index.Search(request)
	}
	return s.narrower[key]
}

// findOnFirstModel is find for a shape whose set i names several models.
func (s *Search) findOnFirstModel(i int, g goal) placement {
	for _, model := range s.shape.Sets[i].Models {
		if s.index.gpuModel(model) == nil {
			continue
		}
		narrower := s.on(i, model)
		found := narrower.find(g)
		s.gaveUp = narrower.gaveUp
		if found.exists() || s.gaveUp { // A later model must not win only because the search for an earlier one gave up.
			return found
		}
		s.Overrun = milder(s.Overrun, narrower.Overrun)
		s.HeldFor = cmp.Or(s.HeldFor, narrower.HeldFor)
		s.Booked = s.Booked || narrower.Booked
	}
	return placement{}
}

// settleModels gives one model to each set that takes any. A set keeps the models that it has in the placement that was found, if
// no single one will do.
func (s *Search) settleModels(found placement, g goal) placement {
	current := s
	for i := range s.shape.Sets {
		if s.index.hasChoiceOfModels(&s.shape.Sets[i]) && !s.budget.Exhausted() {
			current, found = current.settleSet(i, found, g)
		}
	}
	return found
}

// settleSet returns a placement in which set i has one model, and the search that keeps it there; or else s and the placement that
// was found. The job takes more clusters or a looser pack for a model only if it would otherwise be mixed, or keep a waiting job out.
func (s *Search) settleSet(i int, found placement, g goal) (*Search, placement) {
	models, spare := s.index.leastWanted(&s.shape.Sets[i], g.sizes[i])
	for _, group := range [...][]string{models[:spare], models[spare:]} {
		if narrower, best := s.mostCompactOn(i, group, found, g); best.exists() {
			return narrower, best
		}
	}
	return s, found
}

// mostCompactOn returns the placement on the first of some models that is as compact as the one that was found. If there is none,
// it returns the most compact of those that will do, if any.
func (s *Search) mostCompactOn(i int, models []string, found placement, g goal) (narrowed *Search, best placement) {
	for _, model := range models {
		if s.budget.Exhausted() {
			break
		}
		if isLast := i == len(s.shape.Sets)-1; isLast && isOnModel(found, i, model) {
			return s, found // No later set needs a search that keeps this one there.
		}
		narrower := s.on(i, model)
		other := narrower.findOnAnyModel(g)
		switch {
		case !other.exists() || s.costsTooMuch(other, found):
		case s.isAsCompact(other, found):
			return narrower, other
		case !best.exists() || !s.isAsCompact(best, other) && s.isAsCompact(other, best):
			narrowed, best = narrower, other
		}
	}
	return narrowed, best
}

// costsTooMuch reports whether a has a clash that b lacks, or is for a job that spreads and is worse arranged. No model is worth that.
func (s *Search) costsTooMuch(a, b placement) bool {
	addsClash := a.drawbacks&clash != 0 && b.drawbacks&clash == 0
	return addsClash || s.shape.Spreads() >= 0 && !s.isAsWellArranged(a, b)
}

// isAsCompact reports whether a takes no more clusters than b, and packs into no more domains.
func (s *Search) isAsCompact(a, b placement) bool {
	if s.shape.MaxClusters > 1 && len(state.ClustersOf(a.assignments)) > len(state.ClustersOf(b.assignments)) {
		return false
	}
	// In a job that spreads, costsTooMuch has compared the packs.
	return s.shape.Spreads() >= 0 || s.isAsWellArranged(a, b)
}

func isOnModel(p placement, set int, model string) bool {
	return !slices.ContainsFunc(p.assignments, func(a *state.Assignment) bool { return int(a.GetPodSet()) == set && a.GetGpuModel() != model })
}

// podsByModel returns how many pods of set i an offer's choices hold on each model.
func (o *offer) podsByModel(i int) map[string]int {
	pods := map[string]int{}
	for _, c := range o.sets[i].choices {
		pods[c.node.Model] += c.pods
	}
	return pods
}

// applyModelQuotas cuts an offer down to what the job's quotas of models leave.
func (s *Search) applyModelQuotas(o *offer) {
	o.allowed = slices.Clone(o.allowed)
	for i := range s.shape.Sets {
		set, byModel := &s.shape.Sets[i], o.podsByModel(i)
		s.budget.Spend(len(o.sets[i].choices) + len(s.quotas))
		for _, q := range s.quotas {
			if pods := byModel[q.Model]; q.Model != "" && pods > 0 {
				s.Overrun = milder(s.Overrun, q.overrun(s.request, resource.Vector{}.Plus(min(pods, set.Min), set.Request)))
			}
		}
		if set.Spread.Key != "" { // Its measurement may have only some of its choices.
			continue
		}
		allowed := 0
		for model, pods := range byModel {
			if left, isLimited := s.modelQuotas[state.Segment{Model: model}]; isLimited {
				pods = min(pods, left.Holds(set.Request))
			}
			allowed += pods
		}
		o.allowed[i] = min(o.allowed[i], allowed)
	}
}
