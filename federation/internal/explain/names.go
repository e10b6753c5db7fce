package explain

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// resourceNames is for a job that asks for a resource which no node has.
func (q *inquiry) resourceNames() (all []*musterv1.Remedy) {
	for i := range q.job.Shape.Sets {
		set := &q.job.Shape.Sets[i]
		if missing := unofferedOf(q.view, set); len(missing) > 0 {
			name := missing.names()[0]
			all = append(all, q.respellings(i, name, missing[name])...)
			all = append(all, q.withoutUnoffered(i, missing)...)
			all = append(all, advise("add nodes that offer "+missing.String()+"; `muster get nodes` shows what nodes offer")...)
		} else if r := absentFrom(q.round.Tree.Fleet.Capacity, set.Request); r >= 0 {
			all = append(all, q.respellings(i, q.view.Resources[r], set.Request[r])...)
		}
	}
	return all
}

// respellings mends a resource of pod set i that is misspelt, or that the fleet has under a longer name, as gpu for nvidia.com/gpu.
func (q *inquiry) respellings(i int, typed string, amount int64) (all []*musterv1.Remedy) {
	device := strings.TrimSuffix(strings.ToLower(typed[strings.LastIndex(typed, "/")+1:]), "s")
	quantity := resource.Format(typed, amount)
	nearest := q.view.NearestResource(typed)
	for r, name := range q.view.Resources {
		mayBeMeant := name == nearest || strings.HasSuffix(strings.ToLower(name), "/"+device)
		if name == typed || !mayBeMeant {
			continue
		}
		respell := func(t *state.Terms) {
			set := &t.Shape.Sets[i]
			q.removeResource(set, typed)
			set.Request = set.Request.With(r, q.view.Resources.Vector(map[string]string{name: quantity}).At(r))
		}
		if q.fitsWith(q.cache.Idle(), respell) {
			all = append(all, &musterv1.Remedy{
				Message: fmt.Sprintf("write %s for %s, which no node has", name, typed),
				Edits:   []*musterv1.Edit{q.resourceEdit(i, typed, ""), q.resourceEdit(i, name, quantity)},
			})
		}
	}
	return all
}

// withoutUnoffered removes from pod set i all that no node offers, if the job could run then.
func (q *inquiry) withoutUnoffered(i int, missing unoffered) []*musterv1.Remedy {
	asksForMore := false
	remove := func(t *state.Terms) {
		set := &t.Shape.Sets[i]
		set.Unoffered = nil
		for name := range missing {
			q.removeResource(set, name)
		}
		asksForMore = !set.Request.IsZero()
	}
	if fits := q.fitsWith(q.cache.Idle(), remove); !fits || !asksForMore {
		return nil
	}
	remedy := &musterv1.Remedy{Message: "remove " + missing.String() + " from pod set " + podSetName(q.record, i)}
	for _, name := range missing.names() {
		remedy.Edits = append(remedy.Edits, q.resourceEdit(i, name, ""))
	}
	return []*musterv1.Remedy{remedy}
}

// removeResource changes a copy of a pod set, and nothing that the copy shares.
func (q *inquiry) removeResource(set *state.PodSet, name string) {
	set.Unoffered = maps.Clone(set.Unoffered)
	delete(set.Unoffered, name)
	if r := slices.Index(q.view.Resources, name); r >= 0 {
		set.Request = set.Request.With(r, 0)
	}
}

func (q *inquiry) resourceEdit(i int, name, value string) *musterv1.Edit {
	return q.edit(value, "podSets", strconv.Itoa(i), "resources", name)
}
