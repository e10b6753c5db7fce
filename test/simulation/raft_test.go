package simulation

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/proto/logv1"
)

var (
	committedUnseen     = outcome("a command is committed unbeknown to its leader")
	startedFromSnapshot = outcome("a broker starts from a snapshot")
)

// raft is what Raft promises and no more: there is one log, and only the latest leader can add to it, while it reaches a
// quorum. Earlier leaders may not know that they have been replaced.
type raft struct {
	brokers []*broker
	voters  []string
	// log has the commands after the first base. A restore starts it anew.
	log  [][]byte
	base uint64
	// terms has all that there have been, and latest is the last of them.
	terms  []*term
	latest *term
	// limbo is the latest leader's commands that it did not see committed. The next leader may have the first few.
	limbo [][]byte
	watch
}

type broker struct {
	*world
	station
	// settings stand in for the world's.
	settings federation.Settings
	// ahead is how far its clock is of the true time.
	ahead    time.Duration
	readings map[string]clock.Reading
	state    *federation.State // nil while it is down
	// snapshot is on its disk, and so is all of the log.
	snapshot []*logv1.Record
	term     *term
}

func (w *world) startBrokers(n int) {
	w.startWatching(federation.NewState())
	for i := range n {
		b := &broker{world: w, station: newStation(fmt.Sprint("broker", i)), settings: w.brokerSettings(), ahead: w.between(-time.Second, time.Second)}
		b.start()
		w.brokers, w.voters = append(w.brokers, b), append(w.voters, b.name)
	}
	w.every(250*time.Millisecond, func() bool {
		w.elect()
		return true
	})
	w.every(time.Second, func() bool {
		for _, b := range w.brokers {
			b.readClocks()
		}
		return true
	})
}

func (b *broker) clock() time.Time { return epoch.Add(b.now + b.ahead) }

// checkedClock fails if the broker's clock is not fit to lead by.
func (b *broker) checkedClock() (time.Time, error) {
	return b.clock(), clock.Check(b.poll().Offset(b.name))
}

func (b *broker) poll() clock.Poll {
	return clock.Poll{Self: b.name, Now: clock.Instant{Wall: b.clock(), Steady: b.now}, Voters: b.voters, Readings: b.readings, Logged: b.state.View().Time()}
}

func (b *broker) readClocks() {
	for _, other := range b.brokers {
		if other != b && b.reaches(other) {
			poll := other.poll()
			b.readings[other.name] = clock.Reading{Instant: poll.Now, Outvoted: poll.Outvoted()}
		}
	}
}

func copies(records []*logv1.Record) iter.Seq2[*logv1.Record, error] {
	return func(yield func(*logv1.Record, error) bool) {
		for _, record := range records {
			if !yield(proto.CloneOf(record), nil) {
				return
			}
		}
	}
}

func (b *broker) start() {
	if b.state != nil {
		return
	}
	b.state, b.readings = federation.NewState(), map[string]clock.Reading{}
	if b.snapshot != nil {
		b.tally.reach(startedFromSnapshot)
		b.state = must(federation.Restore(copies(b.snapshot)))
	}
}

func (b *broker) crash() { b.state, b.term = nil, nil }

func (b *broker) reaches(other *broker) bool {
	return b.state != nil && other.state != nil && other.side == b.side
}

func (b *broker) hasQuorum() bool {
	reached := 0
	for _, other := range b.brokers {
		if b.reaches(other) {
			reached++
		}
	}
	return 2*reached > len(b.brokers)
}

func decode(data []byte) *logv1.Command {
	command := new(logv1.Command)
	return must(command, proto.Unmarshal(data, command))
}

func encode(m proto.Message) []byte {
	return must(proto.MarshalOptions{Deterministic: true}.Marshal(m))
}

func snapshotBytes(s *federation.State) (data []byte) {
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
	for _, data := range b.log[b.state.View().Index()-b.base:] {
		_, _ = b.state.Apply(decode(data)) // a refusal is a result like any other
	}
	b.checker.Agree("their states", snapshotBytes(b.state), snapshotBytes(b.observer))
	b.checkReport()
	if b.IntN(2) == 0 {
		b.snapshot = slices.Collect(b.state.View().Records())
	}
}

// elect pays no heed to clocks, as Raft does not.
func (w *world) elect() {
	b := pick(w, w.brokers...)
	if w.latest.leads() || !b.hasQuorum() {
		return
	}
	for _, data := range w.limbo[:w.IntN(len(w.limbo)+1)] {
		w.reach(committedUnseen)
		w.commit(data)
	}
	w.limbo = nil
	b.catchUp()
	b.readClocks()
	w.say("%s leads", b.name)
	b.lead()
}

func (w *world) commit(data []byte) {
	w.log = append(w.log, data)
	w.observe(decode(data))
}
