package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	paused       = describe("muster_paused", "Whether the federation waits to be resumed after a restore.")
	queueJobs    = describe("muster_queue_jobs", "A leaf queue's jobs that are waiting, or placed.", "queue", "state")
	queueShare   = describe("muster_queue_resource", "A queue's guarantee, used, pending, ideal and past_use.", "queue", "share", "resource")
	agentUp      = describe("muster_agent_up", "Whether a cluster's agent is heard.", "cluster")
	clusterShare = describe("muster_cluster_resource", "A cluster's capacity and used.", "cluster", "share", "resource")
	queueModel   = describe("muster_queue_gpu_model_resource", "A queue's guarantee, used, pending and ideal on the nodes of one GPU model.",
		"queue", "model", "share", "resource")
	clusterModel = describe("muster_cluster_gpu_model_resource", "The capacity and used of a cluster's nodes of one GPU model.",
		"cluster", "model", "share", "resource")
	nodeSetAside = describe("muster_node_set_aside", "A node that jobs keep off, since several have failed there. The empty owner is everybody.",
		"cluster", "node", "owner")
	reservations = describe("muster_reservations", "The reservations in each state.", "state")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// collect reads the latest round.
func (m *Metrics) collect(out chan<- prometheus.Metric) {
	round := m.latest.Load()
	if round == nil {
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	amounts := func(desc *prometheus.Desc, shares map[string]map[string]string, names ...string) {
		for share, quantities := range shares {
			for kind, text := range quantities {
				quantity, _ := resource.ParseQuantity(text) // the state wrote it
				gauge(desc, quantity.AsApproximateFloat64(), append(names, share, kind)...)
			}
		}
	}
	view := round.View()
	gauge(paused, truth(view.Paused()))
	for q := range round.QueuesFrom("") {
		s := q.GetStatus()
		amounts(queueShare, map[string]map[string]string{
			"guarantee": s.GetGuarantee(), "used": s.GetUsed(), "pending": s.GetPending(), "ideal": s.GetIdeal(),
			"past_use": s.GetPastUse(),
		}, q.GetName())
		for model, s := range s.GetGpuModels() {
			amounts(queueModel, map[string]map[string]string{
				"guarantee": s.GetGuarantee(), "used": s.GetUsed(), "pending": s.GetPending(), "ideal": s.GetIdeal(),
			}, q.GetName(), model)
		}
		waiting, placed := view.Backlog(q.GetName())
		gauge(queueJobs, float64(waiting), q.GetName(), "waiting")
		gauge(queueJobs, float64(placed), q.GetName(), "placed")
	}
	for _, c := range view.Clusters() {
		s := c.GetStatus()
		gauge(agentUp, truth(s.GetState() == musterv1.ClusterStatus_Ready), c.GetName())
		amounts(clusterShare, map[string]map[string]string{"capacity": s.GetCapacity(), "used": s.GetUsed()}, c.GetName())
		for model, s := range s.GetGpuModels() {
			amounts(clusterModel, map[string]map[string]string{"capacity": s.GetCapacity(), "used": s.GetUsed()}, c.GetName(), model)
		}
	}
	for _, aside := range view.SetAsideNodes() {
		gauge(nodeSetAside, 1, aside.Cluster, aside.Node, aside.Owner)
	}
	counts := view.ReservationStates(time.Now())
	for state := musterv1.ReservationStatus_Booked; state <= musterv1.ReservationStatus_Ended; state++ {
		gauge(reservations, float64(counts[state]), state.String())
	}
}
