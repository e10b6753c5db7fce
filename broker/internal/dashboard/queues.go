package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A queuesPage shows one resource, in one cluster, on one GPU model, or in the whole fleet.
type queuesPage struct {
	Resources      []resource
	Clusters       []*musterv1.Cluster
	Models         []string
	Resource       resource
	Cluster, Model string
	Capacity       float64
	// Scale is the amount that fills a bar.
	Scale float64
	Rows  []queueRow
	// HasPastUse is set if a queue has some. It is known only for the whole fleet.
	HasPastUse bool
}

type queueRow struct {
	*musterv1.Queue
	// Parents and Leaf are the parts of its name.
	Parents []string
	Leaf    string

	Guaranteed, Used, Ideal, Pending, Most, Past float64
	Limited                                      bool
}

// A share is a queue's status, in the fleet, in a cluster or on a model.
type share interface {
	GetGuarantee() map[string]string
	GetUsed() map[string]string
	GetIdeal() map[string]string
	GetPending() map[string]string
}

func (d *dashboard) queues(r *http.Request) (p queuesPage, err error) {
	queues, err := all(r.Context(), d.api.ListQueues)
	if err != nil {
		return p, err
	}
	p.Clusters, err = all(r.Context(), d.api.ListClusters)
	if err != nil {
		return p, err
	}
	p.Cluster = param(r, "cluster")
	isChosen := func(c *musterv1.Cluster) bool { return p.Cluster == "" || p.Cluster == c.GetName() }
	if p.Cluster != "" && !slices.ContainsFunc(p.Clusters, isChosen) {
		return p, cause.NotFound.Err(cause.Args{"kind": "cluster", "name": p.Cluster})
	}
	p.Models, p.Model = modelsOf(queues), param(r, "model")
	if p.Cluster != "" {
		p.Model = "" // A queue has no share of one model in one cluster.
	}
	if p.Model != "" && !slices.Contains(p.Models, p.Model) {
		return p, cause.NoSuchModel.Err(cause.Args{"kind": "GPU model", "name": p.Model})
	}
	p.Resources = resourcesOf(queues, p.Clusters)
	p.Resource = cmp.Or(resource(param(r, "resource")), p.Resources[0])
	for _, c := range p.Clusters {
		if isChosen(c) && !isSilent(c) {
			p.Capacity += p.capacityOf(c)
		}
	}
	for _, q := range queues {
		row := p.row(q)
		p.Rows = append(p.Rows, row)
		p.Scale = max(p.Scale, row.Guaranteed, row.Used, row.Ideal)
		if len(q.GetStatus().GetPastUse()) > 0 && p.Cluster == "" && p.Model == "" {
			p.HasPastUse = true
		}
	}
	// By name alone, a-b would come between a and a.b.
	slices.SortFunc(p.Rows, func(a, b queueRow) int {
		return slices.Compare(strings.Split(a.GetName(), "."), strings.Split(b.GetName(), "."))
	})
	return p, nil
}

func (p *queuesPage) capacityOf(c *musterv1.Cluster) float64 {
	if p.Model != "" {
		return p.Resource.in(c.GetStatus().GetGpuModels()[p.Model].GetCapacity())
	}
	return p.Resource.in(c.GetStatus().GetCapacity())
}

// modelsOf lists those that the fleet has, or that a queue has a quota of.
func modelsOf(queues []*musterv1.Queue) []string {
	known := map[string]bool{}
	for _, q := range queues {
		for model := range q.GetStatus().GetGpuModels() {
			known[model] = true
		}
	}
	return slices.Sorted(maps.Keys(known))
}

// resourcesOf lists those that the fleet has or a queue is guaranteed, and never none.
func resourcesOf(queues []*musterv1.Queue, clusters []*musterv1.Cluster) []resource {
	known := amounts{"cpu": 0}
	for _, c := range clusters {
		known.add(1, c.GetStatus().GetCapacity())
	}
	for _, q := range queues {
		known.add(1, q.GetGuarantee())
	}
	return known.resources()
}

func (p *queuesPage) row(q *musterv1.Queue) queueRow {
	var status share = q.GetStatus()
	limits := q.GetMax()
	if p.Cluster != "" {
		status = q.GetStatus().GetClusters()[p.Cluster]
		limits = q.GetClusters()[p.Cluster].GetMax()
	}
	if p.Model != "" {
		status = q.GetStatus().GetGpuModels()[p.Model]
		limits = q.GetGpuModels()[p.Model].GetMax()
	}
	path := strings.Split(q.GetName(), ".")
	return queueRow{
		Queue:      q,
		Parents:    path[:len(path)-1],
		Leaf:       path[len(path)-1],
		Guaranteed: p.Resource.in(status.GetGuarantee()),
		Used:       p.Resource.in(status.GetUsed()),
		Ideal:      p.Resource.in(status.GetIdeal()),
		Pending:    p.Resource.in(status.GetPending()),
		Most:       p.Resource.in(limits),
		Past:       p.Resource.in(q.GetStatus().GetPastUse()),
		Limited:    limits[string(p.Resource)] != "",
	}
}
