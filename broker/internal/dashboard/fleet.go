package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/gpumodel"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// The maps have about this many cells at most. In a larger fleet, a cell stands for several nodes.
	mapCells = 12_000
	// The fleet's totals show this many resources.
	headlineGauges = 3
)

type fleetPage struct {
	Gauges, Models          []gauge
	Nodes, Running, Waiting int
	// The largest map sets the scale of those beside it.
	NodesPerCell, MostCells int
	Clusters                []clusterCard
	Brokers                 []*musterv1.Broker
}

type gauge struct {
	Resource resource
	// Model is set if it counts only the GPUs of one.
	Model       string
	Used, Total float64
}

// Percent is how much of the total is used.
func (g gauge) Percent() int { return int(100*g.Used/g.Total + 0.5) }

type clusterCard struct {
	*musterv1.Cluster
	Gauges, Models []gauge
	Cells          []cell
	// Nodes counts the cluster's nodes by their shade.
	Nodes [shades]int
}

type cell struct {
	Shade shade
	Title string
}

// A shade is how full a node is. The style sheet has a colour for each.
type shade int

const (
	idle shade = iota
	light
	medium
	heavy
	full
	closed
	shades
)

func shadeOf(n federation.Fullness) shade {
	switch {
	case n.Closed != "":
		return closed
	case n.Share >= 1:
		return full
	case n.Share > 0:
		return light + shade(3*n.Share)
	}
	return idle
}

// Census says in words what the map shows.
func (c clusterCard) Census() (parts []string) {
	add := func(nodes int, state string) {
		if nodes > 0 {
			parts = append(parts, count(nodes)+" "+state)
		}
	}
	add(c.Nodes[full], "full")
	add(c.Nodes[light]+c.Nodes[medium]+c.Nodes[heavy], "partly used")
	add(c.Nodes[idle], "idle")
	add(c.Nodes[closed], "out of service")
	return parts
}

func (d *dashboard) fleet(r *http.Request) (p fleetPage, err error) {
	clusters, err := all(r.Context(), d.api.ListClusters)
	if err != nil {
		return p, err
	}
	for _, c := range clusters {
		p.Nodes += int(c.GetStatus().GetNodes())
	}
	view := d.door.Replica.View.Get()
	states := view.JobStates(nil)
	p.Running = states[musterv1.JobStatus_Running]
	p.Waiting = states[musterv1.JobStatus_Pending]
	heard := slices.DeleteFunc(slices.Clone(clusters), isSilent)
	totals := gauges(heard...)
	p.Models = modelGauges(heard...)
	p.Gauges = totals[:min(len(totals), headlineGauges)]
	p.NodesPerCell = 1 + (p.Nodes-1)/mapCells
	for _, c := range clusters {
		card := clusterCard{Cluster: c, Gauges: gauges(c), Models: modelGauges(c)}
		for nodes := range slices.Chunk(view.Fullness(c.GetName()), p.NodesPerCell) {
			card.draw(nodes)
		}
		p.Clusters = append(p.Clusters, card)
		p.MostCells = max(p.MostCells, len(card.Cells))
	}
	p.Brokers, err = all(r.Context(), d.api.ListBrokers)
	return p, err
}

// isSilent reports whether a cluster's capacity is out of use.
func isSilent(c *musterv1.Cluster) bool {
	return c.GetStatus().GetState() == musterv1.ClusterStatus_Silent
}

// gauges adds clusters up.
func gauges(clusters ...*musterv1.Cluster) (gauges []gauge) {
	used, total := amounts{}, amounts{}
	for _, c := range clusters {
		used.add(1, c.GetStatus().GetUsed())
		total.add(1, c.GetStatus().GetCapacity())
	}
	for _, r := range total.resources() {
		gauges = append(gauges, gauge{Resource: r, Used: used[r], Total: total[r]})
	}
	return gauges
}

// modelGauges adds up the clusters' GPUs of each model.
func modelGauges(clusters ...*musterv1.Cluster) []gauge {
	byModel := map[string]gauge{}
	for _, c := range clusters {
		for model, s := range c.GetStatus().GetGpuModels() {
			if r := resource(gpumodel.Resource(s.GetCapacity())); r != "" {
				sum := byModel[model]
				byModel[model] = gauge{Resource: r, Model: model, Used: sum.Used + r.in(s.GetUsed()), Total: sum.Total + r.in(s.GetCapacity())}
			}
		}
	}
	return slices.SortedFunc(maps.Values(byModel), func(a, b gauge) int { return cmp.Compare(a.Model, b.Model) })
}

// draw adds one cell. It shows the nodes' mean, unless one of them is closed.
func (c *clusterCard) draw(nodes []federation.Fullness) {
	mean := federation.Fullness{Node: nodes[0].Node, Of: nodes[0].Of}
	for _, n := range nodes {
		c.Nodes[shadeOf(n)]++
		mean.Share += n.Share
		mean.Closed = cmp.Or(mean.Closed, n.Closed)
	}
	mean.Share /= float64(len(nodes))
	if len(nodes) > 1 {
		mean.Node = fmt.Sprint(mean.Node, " and ", len(nodes)-1, " more")
		mean.Of = ""
	}
	use := "idle"
	if mean.Share > 0 {
		use = fmt.Sprintf("%.0f%% %s", 100*mean.Share, cmp.Or(resource(mean.Of).Label(), "full"))
	}
	if mean.Closed != "" {
		use += ", " + mean.Closed
	}
	c.Cells = append(c.Cells, cell{Shade: shadeOf(mean), Title: mean.Node + ": " + use})
}
