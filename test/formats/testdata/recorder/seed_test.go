package simulation

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/google/btree"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	seedLength  = 150 * time.Second
	seedActions = 400
)

// A seedRun is a world of the simulation, with its brokers, agents and faults, under the work of workload.txt.
type seedRun struct {
	*world
	player
}

func runSeed(seed uint64) [][]byte {
	// A state's time never goes back. So a real broker that opens one of these finds its timers as they were, on any day.
	epoch = time.Date(2080, 1, 1, 0, 0, 0, 0, time.UTC)

	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), faults: map[string]int{}}
	w.events = btree.NewG(8, func(a, b event) bool { return cmp.Or(cmp.Compare(a.at, b.at), a.serial-b.serial) < 0 })
	w.silence = w.between(2*time.Second, 10*time.Second)
	w.settings = federation.Settings{
		StartTimeout: w.between(5*time.Second, 20*time.Second),
		HoldAfter:    w.between(time.Second, 20*time.Second),
		Retention:    w.between(20*time.Second, time.Minute),
		Flow:         pick(w, "auto", "always"),
		Balancing:    &federation.Balancing{Interval: time.Second, RoundCap: 0.5, Damping: 1},
	}
	w.startBrokers(3)
	w.planFaults()

	r := &seedRun{world: w}
	r.player = player{view: w.observer.View, send: r.submit, verbs: map[string]func(string){
		"agent":   r.addAgent,
		"stock":   r.stock,
		"jump":    r.jump,
		"restore": func(string) { r.restore() },
		"forge":   r.forge,
	}}
	r.planActions(readLines("workload.txt"))

	// The checker's verdict is not asked for, since this workload forges reports and reuses the names of jobs.
	for w.now < seedLength {
		next, _ := w.events.DeleteMin()
		w.now = next.at
		next.do()
	}
	return w.log
}

// planActions takes lines that start with a time, at which they are played, or with a weight, by which they are drawn.
func (r *seedRun) planActions(lines []string) {
	var urn []string
	for _, line := range lines {
		when, actions, _ := strings.Cut(line, " ")
		weight, err := strconv.Atoi(when)
		if err != nil {
			r.playAt(must(time.ParseDuration(when)), actions)
		}
		for range weight {
			urn = append(urn, actions)
		}
	}
	for range seedActions {
		r.playAt(r.between(3*time.Second, seedLength), pick(r.world, urn...))
	}
}

func (r *seedRun) playAt(at time.Duration, line string) {
	for expand(line) != nil {
		line = pick(r.world, expand(line)...)
	}
	r.after(at, func() { r.play(line) })
}

// submit sends some commands as a client does, with a key and until they are answered. The others get one chance.
func (r *seedRun) submit(command *logv1.Command) {
	if r.now < 3*time.Second || r.IntN(3) == 0 {
		r.request(0, command, nil)
	} else {
		r.offer(command)
	}
}

func (r *seedRun) offer(command *logv1.Command) {
	if t := r.latest; t.leads() && t.agents != nil {
		t.propose(func([]*musterv1.Applied) { t.turn() }, command)
	}
}

// addAgent takes "NAME CLUSTER".
func (r *seedRun) addAgent(argument string) {
	name, text, _ := strings.Cut(argument, " ")
	r.addHost(name, documents(text)[0].GetCluster())
}

// stock has the backend of a cluster's agents report a change to its nodes.
func (r *seedRun) stock(text string) {
	for _, h := range r.hosts {
		change := parse(text, new(busv1.Inventory))
		if h.agent != nil && h.cluster.GetName() == change.GetCluster().GetName() {
			change.Cluster = h.cluster
			h.agent.Stock(change)
		}
	}
}

func (r *seedRun) jump(d string) {
	for _, b := range r.brokers {
		b.skew += must(time.ParseDuration(d))
	}
}

// restore takes the brokers down, and has them come back as from a backup of the latest state.
func (r *seedRun) restore() {
	for _, b := range r.brokers {
		b.fail()
	}
	r.limbo = nil
	restoredAt := r.brokers[0].clock().Add(r.between(0, 5*time.Second))
	r.commit(encode(&logv1.Command{Time: restoredAt.UnixNano(), Op: &logv1.Command_Restore{Restore: new(logv1.Restore)}}))
	r.request(r.between(5*time.Second, 15*time.Second), &logv1.Command{Op: &logv1.Command_Resume{Resume: new(logv1.Resume)}}, nil)
}
