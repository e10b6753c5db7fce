// Package protocol is both ends of the talk between the leader and an agent, as step machines. They do no I/O and read
// no clock: the caller feeds them messages and ticks, and carries out what they return.
//
// Messages may be lost, repeated or reordered, so each side sends state rather than events. The leader sends the set
// of pieces that should be in a cluster, under a revision: as changes, or whole to an agent that is behind. The agent
// sends how far each piece has come, until the set shows that the log knows.
//
// An agent is in touch as of the time at which it sent the latest heartbeat that was answered. The leader counts silence
// from when it received one, or began to lead, and both are later. So pods that stop themselves after so long out of
// touch have stopped before the leader has counted as long.
package protocol

import "time"

// TickInterval is how often callers must tick both ends.
const TickInterval = time.Second
