// Package flow sends units from suppliers to hosts at the least cost, by successive shortest paths.
//
// It is deterministic, and its work is bounded by a count.
package flow

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/heap"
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

// An edge's reverse is the one whose index differs in the last bit.
type edge struct {
	to, room int
	cost     int64
}

type graph struct {
	edges []edge
	from  [][]int
}

const source, sink = 0, 1

func (g *graph) add(from, to, room int, cost int64) {
	g.from[from], g.from[to] = append(g.from[from], len(g.edges)), append(g.from[to], len(g.edges)+1)
	g.edges = append(g.edges, edge{to, room, cost}, edge{from, 0, -cost})
}

// Solve returns the units on each arc. Once it has looked at so many edges, it leaves the remaining units unsent, and
// reports that it was cut short.
func (p Problem) Solve(work int) (sent []int, cutShort bool) {
	suppliers, hosts := 2, 2+len(p.Supply)
	g := graph{from: make([][]int, hosts+len(p.Room))}
	for _, a := range p.Arcs {
		g.add(suppliers+a.Supplier, hosts+a.Host, a.Most, a.Cost)
	}
	for i, units := range p.Supply {
		g.add(source, suppliers+i, units, 0)
		g.add(suppliers+i, sink, units, p.Unsent)
	}
	for i, room := range p.Room {
		g.add(hosts+i, sink, room, 0)
	}
	for potential := make([]int64, len(g.from)); work > 0; work -= len(g.edges) {
		via := g.shortestPaths(potential)
		if via == nil {
			break
		}
		units := math.MaxInt
		for v := sink; v != source; v = g.edges[via[v]^1].to {
			units = min(units, g.edges[via[v]].room)
		}
		for v := sink; v != source; v = g.edges[via[v]^1].to {
			g.edges[via[v]].room -= units
			g.edges[via[v]^1].room += units
		}
	}
	sent = make([]int, len(p.Arcs))
	for i := range sent {
		sent[i] = g.edges[2*i+1].room
	}
	return sent, work <= 0
}

// shortestPaths returns the edge by which each vertex is reached, or nil if the sink is not. It keeps the potentials
// such that no edge with room costs less than nothing.
func (g *graph) shortestPaths(potential []int64) (via []int) {
	type reached struct {
		vertex   int
		distance int64
	}
	nearer := func(a, b reached) bool { return a.distance < b.distance }
	via, distance := make([]int, len(g.from)), make([]int64, len(g.from))
	for v := source + 1; v < len(distance); v++ {
		distance[v] = math.MaxInt64
	}
	for queue := []reached{{source, 0}}; len(queue) > 0; {
		next := queue[0]
		if queue = heap.Retop(queue, false, nearer); next.vertex == sink {
			for v := range potential {
				potential[v] += min(distance[v], next.distance)
			}
			return via
		} else if next.distance > distance[next.vertex] {
			continue
		}
		for _, i := range g.from[next.vertex] {
			e := g.edges[i]
			if d := next.distance + e.cost + potential[next.vertex] - potential[e.to]; e.room > 0 && d < distance[e.to] {
				distance[e.to], via[e.to], queue = d, i, heap.Push(queue, reached{e.to, d}, nearer)
			}
		}
	}
	return nil
}
