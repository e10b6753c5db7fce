package simulation

import (
	"time"

	"google.golang.org/protobuf/proto"
)

var (
	messageDropped   = fault("a message is dropped")
	messageRepeated  = fault("a message is repeated")
	messageDelayed   = fault("a message is delayed")
	messageReordered = outcome("a message is overtaken")
)

// A network loses, delays, reorders and repeats messages, and has two sides that may be cut off from each other.
type network struct {
	natsDown bool
	lossy    float64 // the probability of each of a message's faults
}

// A station is a broker or a host, as the network sees it.
type station struct {
	name string
	side int
	deaf bool // it can send, but nothing reaches it
	// overhears means that messages reach it from the other side too.
	overhears bool
	// youngest is when the youngest message that has reached it from each sender was sent.
	youngest map[*station]time.Duration
}

func newStation(name string) station {
	return station{name: name, youngest: map[*station]time.Duration{}}
}

// send gives the receiver a copy of its own, as a wire would.
func send[M proto.Message](w *world, from, to *station, message M, receive func(M)) {
	if w.natsDown || from.side != to.side && !to.overhears || to.deaf || w.strikes(w.lossy, messageDropped) {
		return
	}
	for sent, again := w.now, true; again; again = w.strikes(w.lossy, messageRepeated) {
		delay, delivered := w.moment(), proto.CloneOf(message)
		if w.strikes(w.lossy, messageDelayed) {
			delay = w.between(0, pick(w, time.Second, 30*time.Second))
		}
		w.after(delay, func() {
			if sent < to.youngest[from] {
				w.tally.reach(messageReordered)
			}
			to.youngest[from] = max(sent, to.youngest[from])
			receive(delivered)
		})
	}
}
