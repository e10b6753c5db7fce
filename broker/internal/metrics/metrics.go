// Package metrics tells Prometheus how a broker and its federation are. No metric has a label for each job.
package metrics

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/roster"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/proto/logv1"
)

// So many of one token's scrapes are served at once. A limit on all tokens together would let one shut Prometheus out.
const scrapesAtOnce = 4

// Metrics are one broker's. Those of the federation come only from the leader, so they can be summed over all.
type Metrics struct {
	handler http.Handler
	scrapes *inflight.Limit

	rounds, commits, waits prometheus.Histogram
	submitted, preempted   prometheus.Counter
	calls, ended, sent     *prometheus.CounterVec
	latest                 atomic.Pointer[federation.Round]
	roster                 atomic.Pointer[roster.Roster]
}

// New returns Metrics that are all zero.
func New(state *replica.Replica, conn *bus.Conn, clocks *peer.Clocks) *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	histogram := func(name, help string, least float64, buckets int) prometheus.Histogram {
		bounds := prometheus.ExponentialBuckets(least, 4, buckets)
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: bounds})
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		handler:   promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		scrapes:   inflight.NewLimit(scrapesAtOnce),
		rounds:    histogram("muster_round_duration_seconds", "How long rounds take to plan.", 0.0001, 9),
		commits:   histogram("muster_raft_commit_duration_seconds", "How long the leader waits for a write to the log.", 0.0005, 8),
		waits:     histogram("muster_job_wait_seconds", "How long jobs wait until they are placed.", 0.01, 14),
		submitted: counter("muster_jobs_submitted_total", "Jobs that were submitted."),
		preempted: counter("muster_preemptions_total", "Attempts that made way for another job."),
		ended:     counters("muster_attempts_ended_total", "Attempts that have ended.", "reason"),
		sent:      counters("muster_workdir_sent_bytes_total", "Bytes of workdirs that were sent to agents.", "cluster"),
		calls:     counters("muster_api_calls_total", "Calls that the leader has answered.", "call", "code"),
	}
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("muster_raft_leader", "Whether this broker leads.",
		func() float64 { return truth(state.Term().Leads()) })
	gauge("muster_raft_has_leader", "Whether this broker knows of a leader.",
		func() float64 { return truth(state.Term().Leader.ID != "") })
	gauge("muster_raft_brokers", "The brokers of the federation.",
		func() float64 { return float64(len(state.Servers())) })
	gauge("muster_raft_applied_commands", "The commands that this broker has applied.",
		func() float64 { return float64(state.View.Get().Index()) })
	gauge("muster_nats_connected", "Whether this broker reaches NATS.",
		func() float64 { return truth(conn.Connected()) })
	gauge("muster_clock_offset_seconds", "How far this broker's clock is ahead of the brokers' median.",
		func() float64 { return clocks.Offset(state.Self().ID).Seconds() })
	gauge("muster_feature_level", "The feature level in force.",
		func() float64 { return float64(state.View.Get().Level()) })
	gauge("muster_brokers_differing", "The brokers whose state differs, as this one knows while it leads.", m.differing)
	registry.MustRegister(prometheus.CollectorFunc(m.collect))
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// ServeHTTP answers a scrape, which must have passed auth's Require.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := auth.From(r.Context()).GetName()
	if !m.scrapes.TryTake(token, 1) {
		http.Error(w, fmt.Sprintf("the token has the limit of %d scrapes under way", scrapesAtOnce), http.StatusServiceUnavailable)
		return
	}
	defer m.scrapes.Return(token, 1)
	m.handler.ServeHTTP(w, r)
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// WorkdirSent counts the bytes that went to a cluster.
func (m *Metrics) WorkdirSent(cluster string, bytes int64) {
	m.sent.WithLabelValues(cluster).Add(float64(bytes))
}

// Call counts a call of the API.
func (m *Metrics) Call(name string, code codes.Code) {
	m.calls.WithLabelValues(name, code.String()).Inc()
}

// Commit notes a write of the leader's loop.
func (m *Metrics) Commit(took time.Duration) { m.commits.Observe(took.Seconds()) }

// Round notes a round, and what has happened since the last.
func (m *Metrics) Round(round *federation.Round, took time.Duration) {
	m.rounds.Observe(took.Seconds())
	last := m.latest.Swap(round)
	if last == nil {
		return
	}
	tally := round.View().Tally(last.View())
	m.submitted.Add(float64(tally.Submitted))
	m.preempted.Add(float64(tally.Ended[logv1.Outcome_Preempted]))
	for reason, n := range tally.Ended {
		m.ended.WithLabelValues(reason.String()).Add(float64(n))
	}
	for _, wait := range tally.Waits {
		m.waits.Observe(wait.Seconds())
	}
}

// Lead notes that the broker leads.
func (m *Metrics) Lead(brokers *roster.Roster) { m.roster.Store(brokers) }

// Resign notes that the broker leads no more.
func (m *Metrics) Resign() {
	m.latest.Store(nil)
	m.roster.Store(nil)
}

func (m *Metrics) differing() float64 {
	brokers := m.roster.Load()
	if brokers == nil {
		return 0
	}
	return float64(brokers.Differing())
}
