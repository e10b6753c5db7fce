package cost

// Class says how a pod gets on with its neighbours.
type Class uint8

// The classes are Firmament's.
const (
	// Sheep mind their neighbours a little, and turtles not at all.
	Sheep Class = iota
	Turtle
	// Rabbits are sensitive, and devils noisy.
	Rabbit
	Devil
	classes
)

// Classes are the values of a pod set's class.
var Classes = map[string]Class{"": Sheep, "turtle": Turtle, "rabbit": Rabbit, "devil": Devil}

// Penalties are by the class that runs, and then the class that arrives.
var Penalties = [classes][classes]int64{
	Turtle: {Turtle: 50, Sheep: 50, Rabbit: 50, Devil: 50},
	Sheep:  {Turtle: 10, Sheep: 50, Rabbit: 100, Devil: 200},
	Rabbit: {Turtle: 10, Sheep: 50, Rabbit: 200, Devil: 1000},
	Devil:  {Turtle: 10, Sheep: 200, Rabbit: 1000, Devil: 200},
}

// Neighbours with no higher penalty than this are harmless.
const harmless = 50

// Mix counts a node's pods by class.
type Mix [classes]int32

// Pods counts them all.
func (m Mix) Pods() int { return int(m[Turtle] + m[Sheep] + m[Rabbit] + m[Devil]) }

// Clashes reports whether a pod would bring a rabbit and a devil together.
func (m Mix) Clashes(arriving Class) bool {
	return arriving == Rabbit && m[Devil] > 0 || arriving == Devil && m[Rabbit] > 0
}

// troubling leaves out the pods that are harmless to a class.
func (m Mix) troubling(arriving Class) Mix {
	for running := range m {
		if Penalties[running][arriving] <= harmless {
			m[running] = 0
		}
	}
	return m
}

// Arrival returns what a pod pays to join the mix on a node with so many slots: the mean penalty of a slot.
func (m Mix) Arrival(arriving Class, slots int64) (sum int64) {
	for running, pods := range m {
		sum += int64(pods) * Penalties[running][arriving]
	}
	return sum / slots
}

// Noise returns how hard the mix is on any class, which grows faster than the node's occupancy. That is in parts of Unit.
func (m Mix) Noise(slots, occupancy int64) (sum int64) {
	for running, pods := range m {
		row := Penalties[running]
		sum += int64(pods) * ((row[Turtle] + row[Sheep] + row[Rabbit] + row[Devil]) / max(1, slots-1))
	}
	// e^occupancy - 1, by its series, since floating point may differ from one machine to the next.
	const one = 1_000_000
	var factor int64
	for n, term := int64(1), occupancy*one/Unit; term > 0; n, term = n+1, term*occupancy/Unit/(n+1) {
		factor += term
	}
	return sum * factor / one
}
