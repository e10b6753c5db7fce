package process

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// orphans are the processes whose parents in some pod have ended. On Linux the supervisor adopts them. So while it has none, a piece
// whose pods have ended has left nothing behind, and need not search all of the host's processes for its mark.
//
// Linux gives orphans to a process's first thread. That thread starts no pod, so all its children are orphans.
type orphans struct {
	areAdopted bool
	questions  chan chan<- bool
}

// adoptOrphans must be called on the first thread, which it keeps for its goroutine.
func adoptOrphans() *orphans {
	runtime.LockOSThread()
	return &orphans{areAdopted: becomeSubreaper(), questions: make(chan chan<- bool)}
}

// collectUntil collects those that end, until a result comes. It must be called by the goroutine that has called adoptOrphans.
func (o *orphans) collectUntil(result <-chan error) error {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	for {
		select {
		case <-exits:
			collectOwnChildren()
		case answer := <-o.questions:
			answer <- collectOwnChildren()
		case err := <-result:
			return err
		}
	}
}

// any reports whether there may be some that live.
func (o *orphans) any() bool {
	if !o.areAdopted {
		return true
	}
	answer := make(chan bool)
	o.questions <- answer
	return <-answer
}
