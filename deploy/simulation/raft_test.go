package simulation

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// raft is what Raft promises and no more: there is one log, and only the latest leader can add to it, while it reaches a
// quorum. Earlier leaders may not know that they are.
type raft struct {
	brokers []*broker
	log     [][]byte
	latest  *term
	// limbo is the latest leader's commands that it did not see committed. The next leader may have the first few.
	limbo [][]byte
	// observer is a broker that no fault strikes. The checker looks at its state.
	observer *federation.State
	seen     check.State
}

type broker struct {
	*world
	station
	skew  time.Duration
	state *federation.State // nil while it is down
	// snapshot is on its disk, and so is all of the log.
	snapshot []*logv1.Record
	term     *term
}

func (w *world) startBrokers(n int) {
	w.observer = federation.NewState()
	for i := range n {
		b := &broker{world: w, station: newStation(fmt.Sprint("broker", i)), skew: w.between(-time.Second, time.Second)}
		b.start()
		w.brokers = append(w.brokers, b)
	}
	w.every(250*time.Millisecond, func() bool {
		w.elect()
		return true
	})
}

func (b *broker) clock() time.Time { return epoch.Add(b.now + b.skew) }

func (b *broker) start() {
	if b.state = federation.NewState(); b.snapshot != nil {
		b.state = must(federation.Restore(func(yield func(*logv1.Record, error) bool) {
			for _, record := range b.snapshot {
				yield(proto.CloneOf(record), nil)
			}
		}))
	}
}

func (b *broker) crash() { b.state, b.term = nil, nil }

func (b *broker) hasQuorum() bool {
	reached := 0
	for _, other := range b.brokers {
		if other.state != nil && other.side == b.side {
			reached++
		}
	}
	return b.state != nil && 2*reached > len(b.brokers)
}

func decode(data []byte) *logv1.Command {
	command := new(logv1.Command)
	return must(command, proto.Unmarshal(data, command))
}

func encode(messages ...proto.Message) (data []byte) {
	for _, m := range messages {
		data = must(proto.MarshalOptions{Deterministic: true}.MarshalAppend(data, m))
	}
	return data
}

func digest(s *federation.State) (data []byte) {
	for record := range s.View().Records() {
		data = append(data, encode(record)...)
	}
	return data
}

// catchUp applies the rest of the log, and may then take a snapshot.
func (b *broker) catchUp() {
	if b.state == nil {
		return
	}
	for _, data := range b.log[b.state.View().Index():] {
		_, _ = b.state.Apply(decode(data)) // a refusal is a result like any other
	}
	b.Agree("their states", digest(b.state), digest(b.observer))
	if b.IntN(2) == 0 {
		b.snapshot = slices.Collect(b.state.View().Records())
	}
}

func (w *world) elect() {
	b := pick(w, w.brokers...)
	if w.latest.leads() || !b.hasQuorum() {
		return
	}
	for _, data := range w.limbo[:w.IntN(len(w.limbo)+1)] {
		w.count("command committed unbeknown to its leader")
		w.commit(data)
	}
	w.limbo = nil
	b.catchUp()
	w.say("%s leads", b.name)
	b.lead()
}

// commit adds to the log, and shows the checker what comes of that.
func (w *world) commit(data []byte) {
	command := decode(data)
	if w.trace != nil {
		w.say("log: %v", command)
	}
	if cluster := command.GetDelete().GetCluster(); cluster != "" {
		w.Removed(cluster)
	}
	if command.GetSilence() != nil || command.GetCordon() != nil || command.GetDelete() != nil ||
		slices.ContainsFunc(command.GetSubmit().GetDocuments(), func(doc *musterv1.Document) bool { return doc.GetQueue() != nil }) {
		w.Shaken()
	}
	w.log = append(w.log, data)
	_, _ = w.observer.Apply(command)

	view := w.observer.View()
	round := federation.NewPlanner(w.settings).Round(view, epoch.Add(w.now))
	w.seen = check.State{Queues: round.Queues(), Nodes: slices.Collect(view.Nodes("", "")), Reservations: slices.Collect(view.Reservations("", epoch.Add(w.now)))}
	for id := range must(view.Select("", new(musterv1.JobSelector), 0)) {
		w.seen.Jobs = append(w.seen.Jobs, round.Job(id))
	}
	w.Look(w.seen)
	w.Ledger(w.seen)
	w.Evictions(w.seen)
	w.Calendar(w.seen, epoch.Add(w.now))
	if len(command.GetPlan().GetTend()) > 0 && slices.ContainsFunc(w.seen.Reservations, func(r *musterv1.Reservation) bool { return r.GetStatus().GetMessage() != "" }) {
		w.count("reservation broken")
	}
	for _, hold := range command.GetPlan().GetHolds() {
		if len(hold.GetSlots()) > 0 && len(hold.GetVictims()) == 0 {
			w.count("room held")
		}
		for _, victim := range hold.GetVictims() {
			w.count("victim chosen: " + victim.GetGround().String())
		}
	}
}
