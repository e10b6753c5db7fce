package simulation

import (
	"slices"
	"time"
)

// outage is how long a fault lasts. None outlasts the storm.
func (w *world) outage() time.Duration {
	return max(0, min(storm-w.now, w.between(0, pick(w, time.Second, 10*time.Second, 40*time.Second))))
}

func (w *world) planFaults() {
	w.lossy = pick(w, 0, 0.01, 0.05, 0.2)
	faults := []struct {
		name   string
		inject func()
	}{
		{"leader cut off with a cluster", func() { w.cut(&w.leader().station, &pick(w, w.hosts...).station) }},
		{"broker crashed", func() { pick(w, w.brokers...).fail() }},
		{"leader crashed", func() { w.leader().fail() }},
		{"all brokers crashed", func() {
			for _, b := range w.brokers {
				b.fail()
			}
		}},
		{"broker's disk replaced", func() {
			b := pick(w, w.brokers...)
			b.fail()
			b.snapshot = slices.Collect(w.observer.View().Records())
		}},
		{"agent crashed", func() { pick(w, w.hosts...).crash() }},
		{"host lost power", func() { pick(w, w.hosts...).losePower() }},
		{"cluster cut off", func() { w.cut(&pick(w, w.hosts...).station) }},
		{"leader cut off", func() { w.cut(&w.leader().station) }},
		{"broker cut off", func() { w.cut(&pick(w, w.brokers...).station) }},
		{"agent deaf", func() { w.during(&pick(w, w.hosts...).deaf) }},
		{"NATS down", func() { w.during(&w.natsDown) }},
	}
	for range w.IntN(16) {
		w.after(w.between(2*time.Second, storm), func() {
			fault := pick(w, faults...)
			if w.broken == verifyFirst { // no other fault can show that
				fault = faults[0]
			}
			w.count(fault.name)
			fault.inject()
		})
	}
}

func (w *world) leader() *broker {
	if w.latest == nil {
		return w.brokers[0]
	}
	return w.latest.broker
}

func (b *broker) fail() {
	if b.state != nil {
		b.catchUp()
		b.crash()
		b.after(b.outage(), b.start)
	}
}

// cut moves stations to the far side of the network for a while.
func (w *world) cut(stations ...*station) {
	outage := w.outage()
	for _, s := range stations {
		w.say("%s is cut off for %v", s.name, outage)
		s.side = 1
		w.after(outage, func() { s.side = 0 })
	}
}

func (w *world) during(fault *bool) {
	*fault = true
	w.after(w.outage(), func() { *fault = false })
}
