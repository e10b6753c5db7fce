// Package loop is the leader's loops and the agent's, as step machines that the servers and the fault simulation share.
//
// Package protocol decides what each end says. This package does that in the right order: what must be on disk first, and
// what must wait for a quorum. A caller only feeds a machine with what has arrived and calls its Step. The machine reaches
// the log, the bus, the journal and the backend through the interfaces that it was given, and reads no clock and starts no
// goroutine itself. So no rule of ordering is left to a caller, where the simulation could not see it.
//
// A leader has two loops, each on a goroutine of its own. The [Dispatcher] talks to the agents, and the [Scheduler] runs
// rounds. They share nothing but the log, so a heartbeat never waits for a round.
//
// The scripts in testdata show whole exchanges between a leader and its agents. They are the way to learn the protocol.
package loop
