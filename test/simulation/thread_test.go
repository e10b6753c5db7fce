package simulation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/clock"
)

var errDeposed = errors.New("the lead has passed on")

// A thread stands for one of a leader's goroutines. It is a coroutine: only one runs at a time, and while it is suspended,
// virtual time goes on.
type thread struct {
	next  func() (struct{}, bool)
	yield func(struct{}) bool
	stop  func()
	// isIdle is true while it waits for news, and hasNews once there has been some since it last did.
	isIdle, hasNews bool
	// idlings counts the times that it has waited for news, so that an alarm can tell whether it is still wanted.
	idlings int
	// levelAtStart is the feature level that was in force when it was spawned.
	levelAtStart uint32
}

// threads are those of one term.
type threads struct {
	live    []*thread
	running *thread
}

// abandoned is the panic that unwinds a suspended thread at the end of a seed.
type abandoned struct{}

// spawn starts a thread after the running one has been suspended. An error of any thread fails the term.
func (t *term) spawn(body func(context.Context) error) *thread {
	th := &thread{levelAtStart: t.state.View().Level()}
	th.next, th.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != (abandoned{}) {
				panic(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
			}
		}()
		th.yield = yield
		if err := body(context.Background()); err != nil {
			t.failed = true
			t.reachIf(errors.Is(err, clock.ErrOff), clockJumpsFar)
		}
		t.live = slices.DeleteFunc(t.live, func(other *thread) bool { return other == th })
	})
	t.live = append(t.live, th)
	t.after(0, func() { t.resume(th) })
	return th
}

func (t *term) stopThreads() {
	for _, th := range t.live {
		th.stop()
	}
}

// resume runs a thread until it is suspended again. Only an event calls it, never another thread.
func (t *term) resume(th *thread) {
	if t.isAlive() {
		t.running = th
		th.next()
	}
}

// suspend returns when the running thread is resumed. That is never if the term has failed, or its broker has crashed.
func (t *term) suspend() {
	if !t.running.yield(struct{}{}) {
		panic(abandoned{})
	}
}

// sleep has the running thread be busy for a while.
func (t *term) sleep(d time.Duration) {
	th := t.running
	t.after(d, func() { t.resume(th) })
	t.suspend()
}

// idle has the running thread wait until it is woken, unless it was while it was busy.
func (t *term) idle() {
	th := t.running
	if !th.hasNews {
		th.isIdle = true
		t.suspend()
	}
	th.hasNews = false
	th.idlings++
}

// idleFor is idle with an alarm.
func (t *term) idleFor(pause time.Duration) {
	th := t.running
	idling := th.idlings
	t.after(pause, func() {
		if th.idlings == idling {
			t.wake(th)
		}
	})
	t.idle()
}

// wake tells a thread, which may be nil, that there is news.
func (t *term) wake(th *thread) {
	if th == nil {
		return
	}
	th.hasNews = true
	if th.isIdle {
		th.isIdle = false
		t.after(0, func() { t.resume(th) })
	}
}
