package preempt

// Standing is how firmly an attempt holds its room. Package policy decides it.
type Standing uint8

const (
	// Borrowed room is beyond the queue's guarantee.
	Borrowed Standing = iota
	// Guaranteed room is within it.
	Guaranteed
	// GuaranteedLocally room is within the queue's guarantee in each of its clusters.
	GuaranteedLocally
)
