package resource

// Room is what a node has left for more pods.
type Room struct {
	Free Vector
	// Pods is how many more it takes, whatever their size.
	Pods int
}

// Fits reports whether so many pods fit, whose requests add up to total. Whoever asks that of a node asks it here.
func (r Room) Fits(pods int, total Vector) bool { return pods <= r.Pods && r.Free.Covers(total) }

// Holds returns the greatest number of pods with one request that Fits allows.
func (r Room) Holds(request Vector) int { return max(0, min(r.Pods, r.Free.Holds(request))) }

// Without returns what so many pods leave, whose requests add up to total.
func (r Room) Without(pods int, total Vector) Room {
	return Room{Free: r.Free.Without(total), Pods: max(r.Pods-pods, 0)}
}
