// Package flow sends units from suppliers to hosts at the least cost, by successive shortest paths.
//
// It is deterministic, and its work is bounded by a count. A flow that is cut short still keeps every bound.
package flow

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/work"
)

// Problem is a graph of two layers. Costs must not be negative.
type Problem struct {
	// Supply is by supplier, and Room by host.
	Supply, Room []int
	Arcs         []Arc
	// Unsent is the cost of each unit that goes to no host.
	Unsent int64
}

// Arc lets some of a supplier's units go to a host.
type Arc struct {
	Supplier, Host, Most int
	Cost                 int64
}

// Solve returns the units on each arc. Each path costs a unit of work for each edge of the graph. Once the budget is
// exhausted, the remaining units stay unsent.
func (p Problem) Solve(budget *work.Budget) (sent []int) {
	g := p.graph()
	for !budget.Exhausted() {
		path := g.shortestPath()
		if path == nil {
			break
		}
		g.send(path)
		budget.Spend(len(g.edges))
	}
	sent = make([]int, len(p.Arcs))
	for i := range sent {
		sent[i] = g.edges[reverse(2*i)].room
	}
	return sent
}

// A graph's vertices are the source, the sink, the suppliers and the hosts, in that order.
type graph struct {
	// edges come in pairs: one, and then its reverse. The first pairs are the problem's arcs.
	edges []edge
	from  [][]int // by vertex, the edges that leave it
	// potential is by vertex. It is kept such that, with it, no edge that has room costs less than nothing.
	potential []int64
}

const source, sink, firstSupplier = 0, 1, 2

type edge struct {
	to, room int
	cost     int64
}

func reverse(edge int) int { return edge ^ 1 }

func (p Problem) graph() *graph {
	firstHost := firstSupplier + len(p.Supply)
	vertices := firstHost + len(p.Room)
	g := &graph{from: make([][]int, vertices), potential: make([]int64, vertices)}
	for _, a := range p.Arcs {
		g.add(firstSupplier+a.Supplier, firstHost+a.Host, a.Most, a.Cost)
	}
	for i, units := range p.Supply {
		g.add(source, firstSupplier+i, units, 0)
		g.add(firstSupplier+i, sink, units, p.Unsent)
	}
	for i, room := range p.Room {
		g.add(firstHost+i, sink, room, 0)
	}
	return g
}

func (g *graph) add(from, to, room int, cost int64) {
	g.from[from] = append(g.from[from], len(g.edges))
	g.from[to] = append(g.from[to], reverse(len(g.edges)))
	g.edges = append(g.edges, edge{to: to, room: room, cost: cost}, edge{to: from, cost: -cost})
}

// send pushes as many units along a path as it has room for.
func (g *graph) send(path []int) {
	units := math.MaxInt
	for _, e := range path {
		units = min(units, g.edges[e].room)
	}
	for _, e := range path {
		g.edges[e].room -= units
		g.edges[reverse(e)].room += units
	}
}

// A visit is a way to a vertex that Dijkstra's algorithm has found.
type visit struct {
	vertex   int
	distance int64
}

func isNearer(a, b visit) bool { return a.distance < b.distance }

// shortestPath returns the edges of the cheapest way from the source to the sink, or nil. It updates the potentials.
func (g *graph) shortestPath() []int {
	via := make([]int, len(g.from))
	distance := make([]int64, len(g.from))
	for v := range distance {
		distance[v] = math.MaxInt64
	}
	distance[source] = 0
	for queue := []visit{{vertex: source}}; len(queue) > 0; {
		next := queue[0]
		queue = heap.Pop(queue, isNearer)
		if next.vertex == sink {
			for v := range g.potential {
				g.potential[v] += min(distance[v], next.distance)
			}
			return g.pathToSink(via)
		}
		if next.distance > distance[next.vertex] {
			continue
		}
		for _, i := range g.from[next.vertex] {
			e := g.edges[i]
			d := next.distance + e.cost + g.potential[next.vertex] - g.potential[e.to]
			if e.room > 0 && d < distance[e.to] {
				distance[e.to], via[e.to] = d, i
				queue = heap.Push(queue, visit{vertex: e.to, distance: d}, isNearer)
			}
		}
	}
	return nil
}

// pathToSink follows the edge by which each vertex was reached, backwards from the sink.
func (g *graph) pathToSink(via []int) (path []int) {
	for v := sink; v != source; v = g.edges[reverse(via[v])].to {
		path = append(path, via[v])
	}
	return path
}
