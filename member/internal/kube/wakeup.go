package kube

// A wakeup tells a goroutine that there is something to look at. Notices that arrive before it looks count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

// notify never blocks.
func (w wakeup) notify() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// clear forgets a notice that has not been taken.
func (w wakeup) clear() {
	select {
	case <-w:
	default:
	}
}

// isClosed is for a channel on which nothing is ever sent.
func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
