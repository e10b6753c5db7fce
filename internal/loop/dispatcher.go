package loop

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
)

// Dispatcher is the leader's loop for the agents. It publishes their sets of pieces, answers their heartbeats, and logs their
// reports and their silence.
//
// Its caller calls Step at the start, and whenever a message or a tick has arrived, the View has changed, or a write has
// ended. Before each Step it hands over all the messages that are waiting, so that no agent is blamed for the leader's delay.
//
// A step waits for nothing but a quorum's confirmation. Writes run beside the loop, since they admit the agents' nodes,
// and queue behind whatever else the log has to apply. One is in flight at a time, so each is worked out on a View that
// shows the one before, and whatever arrives during a write is batched into the next.
type Dispatcher struct {
	cfg    LeaderConfig
	agents *protocol.Leader
	// unrecorded has the messages that were heard since the last write began.
	unrecorded []message
	// write is the one in flight, or nil. Its goroutine sets written once the Term's View shows its commands.
	write   *protocol.Write
	written atomic.Bool
	// keyless holds, by cluster, the id of an agent that has no key: NATS itself lets it in, as it does those of `muster dev`.
	keyless sync.Map
}

type message = bus.Message[*busv1.Up]

func newDispatcher(cfg LeaderConfig) *Dispatcher {
	agents := protocol.NewLeader(cfg.Term.View(), cfg.Silence)
	cfg.Observer.Differences(agents.Differences())
	return &Dispatcher{cfg: cfg, agents: agents}
}

// Receive takes a message from an agent.
func (d *Dispatcher) Receive(up bus.Message[*busv1.Up]) {
	if d.isRevoked(up.Address) {
		return
	}
	cluster := bus.ClusterOf(up.Address)
	if up.Address == cluster {
		d.keyless.Store(cluster, up.Body.GetAgent().GetId())
	}
	d.agents.Hear(protocol.Incoming{Cluster: cluster, Up: up.Body})
	if protocol.IsHeartbeat(up.Body) {
		// Otherwise a slow write would be followed by the same nodes and reports, once for each second that it took.
		d.unrecorded = slices.DeleteFunc(d.unrecorded, func(earlier message) bool { return repeats(up, earlier) })
	}
	d.unrecorded = append(d.unrecorded, up)
}

// repeats reports whether a heartbeat takes the place of another message, as it does of its run's earlier heartbeats.
func repeats(heartbeat, other message) bool {
	if other.Address != heartbeat.Address || !protocol.IsHeartbeat(other.Body) {
		return false
	}
	isSameRun := proto.Equal(other.Body.GetAgent(), heartbeat.Body.GetAgent())
	return isSameRun && other.Body.GetSent() <= heartbeat.Body.GetSent()
}

// Tick is due every protocol.TickInterval. Ticks that were missed are not made up for.
func (d *Dispatcher) Tick() {
	// Time in which this broker could have heard nobody is no silence.
	if d.cfg.Bus.Connected() {
		d.agents.Tick()
	}
}

// Step does all that follows from what has arrived.
func (d *Dispatcher) Step(ctx context.Context) error {
	// The flag is read before the View, which then is sure to show a write that has ended.
	hasWriteEnded := d.written.Swap(false)
	d.publish(d.cfg.Term.View())
	if hasWriteEnded {
		d.agents.EndWrite(d.write)
		d.write = nil
	}
	if d.write == nil {
		d.startWrite()
	}
	return d.answerHeartbeats(ctx)
}

// publish tells the clusters what has changed in their sets of pieces.
func (d *Dispatcher) publish(view protocol.View) {
	d.send(d.agents.Advance(view))
	if view.Paused() {
		d.cfg.Observer.Differences(d.agents.Differences())
	}
}

// startWrite has the log record what the agents have said, and their silence.
func (d *Dispatcher) startWrite() {
	var heard []protocol.Incoming
	for _, up := range d.unrecorded {
		if !d.isRevoked(up.Address) {
			heard = append(heard, protocol.Incoming{Cluster: bus.ClusterOf(up.Address), Up: up.Body})
		}
	}
	d.unrecorded = nil
	write := d.agents.BeginWrite(heard)
	if write == nil {
		return
	}
	d.write = write
	d.cfg.GoWrite(func(ctx context.Context) error {
		// A write that has failed may yet take effect, so it stays in flight for what is left of the term.
		if err := commit(ctx, d.cfg.Term, write); err != nil {
			return err
		}
		d.written.Store(true)
		return nil
	})
}

func commit(ctx context.Context, term Term, write *protocol.Write) error {
	now, err := term.Now()
	if err != nil {
		return err
	}
	commands := write.Commands(now, term.Allow)
	if len(commands) == 0 {
		return nil
	}
	return term.Commit(ctx, commands...)
}

// answerHeartbeats asks a quorum first. An answer renews the leases of pods, and a leader that has been replaced would keep
// those alive which its successor has given up and started elsewhere.
func (d *Dispatcher) answerHeartbeats(ctx context.Context) error {
	if !d.agents.Owes() {
		return nil
	}
	if err := d.cfg.Term.Verify(ctx); err != nil {
		return err
	}
	d.send(d.agents.Answers())
	return nil
}

func (d *Dispatcher) send(messages []protocol.Outgoing) {
	for _, out := range messages {
		address := d.keyedAddress(out.Cluster)
		d.cfg.Bus.SendDown(address, out.Down)
		_, hasKeylessAgent := d.keyless.Load(out.Cluster)
		if hasKeylessAgent && address != out.Cluster {
			d.cfg.Bus.SendDown(out.Cluster, out.Down)
		}
	}
}

// Address returns an agent's on the bus. Any goroutine may call it.
func (d *Dispatcher) Address(cluster, agent string) string {
	if id, _ := d.keyless.Load(cluster); id == agent {
		return cluster
	}
	return d.keyedAddress(cluster)
}

func (d *Dispatcher) keyedAddress(cluster string) string {
	return bus.Address(cluster, d.cfg.Term.View().Key(cluster))
}

// isRevoked reports whether an address has a key that is not its cluster's.
func (d *Dispatcher) isRevoked(address string) bool {
	cluster := bus.ClusterOf(address)
	return address != cluster && address != d.keyedAddress(cluster)
}
