package simulation

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	answerLost     = fault("the answer to a request is lost")
	answeredAgain  = outcome("a request that is sent again gets the same answer")
	levelRisesLate = feature("the level rises while jobs run")
)

// users are those who send requests: owners of jobs, and operators.
type users struct {
	requests int
	// unanswered counts the requests that are yet to be sent, or to be sent again.
	unanswered int
	queues     []*musterv1.Queue
	// features has the topics that each job reaches when it is placed, by name.
	features map[string][]*topic
	// submitted has each job as it was written, by name.
	submitted map[string]submission
	// savedWork has how much of its work each job or task need not do again, by name.
	savedWork map[string]time.Duration
	// told tells a checker what users have asked to submit, delete or requeue.
	told []func()
	queuePolicies
	tokens
}

type submission struct {
	owner string
	doc   *musterv1.Job
}

func (w *world) planWork() {
	w.features, w.submitted, w.savedWork = map[string][]*topic{}, map[string]submission{}, map[string]time.Duration{}
	w.raise(0, level.First)
	if w.draws(0.3, levelRisesLate) {
		w.raise(w.between(0, storm), level.Supported)
	} else {
		w.raise(0, level.Supported)
	}
	w.queues = w.drawQueues()
	w.request(0, submit(documents(w.queues)...), func(a *answer) {
		w.require(a.refusal == nil, "the queues are refused: %v", a.refusal)
		w.planPolicies()
		w.planModelQuotas()
		// A burst has many jobs wait, and be placed together.
		span := pick(w, time.Second, storm*2/3, storm*2/3)
		for i := range 4 + w.IntN(max(12, w.cpus/3)) {
			w.planJob(w.drawJob(fmt.Sprint("j", i)), w.between(0, span))
		}
		for i := range pick(w, 0, 0, 1, 3, 4) {
			w.planReservation(fmt.Sprint("r", i), w.between(0, storm*2/3), w.between(0, storm))
		}
		if w.draws(0.2, crowdedCalendar) {
			w.later(w.between(0, storm/3), w.crowdCalendar)
		}
		w.planWorkflows()
		w.planOperations()
		w.planTokens()
	})
}

// raise stands for the leader's finding that every broker supports a level.
func (w *world) raise(delay time.Duration, to uint32) {
	w.request(delay, &logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: to}}}, func(*answer) {
		w.reachIf(delay > 0 && w.isBusy(), levelRisesLate)
	})
}

func submit(docs ...*musterv1.Document) *logv1.Command {
	// With rerun, only its key keeps a request that is sent again from making a second job.
	return &logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Rerun: true, Documents: docs}}}
}

func deletion(target *logv1.Delete) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Delete{Delete: target}}
}

// request sends a command to one broker after another until it is answered, and then calls then, unless that is nil.
func (w *world) request(delay time.Duration, command *logv1.Command, then func(*answer)) {
	w.unanswered++
	if command.Request == nil {
		w.requests++
		command.Request = fmt.Append(nil, w.requests)
	}
	r := &request{world: w, command: command, then: then}
	w.after(delay, func() {
		r.admitting = w.admissionTime(command)
		r.send()
	})
}

// later is after for something that the operators have yet to do.
func (w *world) later(delay time.Duration, do func()) {
	w.unanswered++
	w.after(delay, func() {
		w.unanswered--
		do()
	})
}

type request struct {
	*world
	command  *logv1.Command
	then     func(*answer)
	answered bool
	// admitting is how long any leader takes to admit it.
	admitting time.Duration
	// earlier is an answer that was lost on its way, in the epoch that is given.
	earlier *answer
	epoch   int64
}

func (r *request) send() {
	if r.answered {
		return
	}
	if t := r.latest; t.serves() {
		if refusal := t.requireLevel(r.command); refusal != nil { // It never reaches the log, and so has no receipt.
			r.finish(&answer{refusal: refusal})
			return
		}
		c := &call{term: t, command: r.command, takes: r.admitting, then: r.receive}
		c.admit()
	}
	r.after(r.between(0, 3*time.Second), r.send)
}

func (r *request) receive(a *answer) {
	epoch := r.observer.View().Origin().GetEpoch()
	if r.earlier != nil && r.epoch == epoch {
		r.reach(answeredAgain)
		r.require(r.earlier.equals(a), "promise 1 is broken: a request was answered with %v, and then with %v", r.earlier, a)
	}
	r.earlier, r.epoch = a, epoch
	if !r.answered && !r.strikes(0.1, answerLost) {
		r.finish(a)
	}
}

func (r *request) finish(a *answer) {
	r.answered = true
	r.unanswered--
	if r.then != nil {
		r.then(a)
	}
}

func (a *answer) equals(b *answer) bool {
	receipt := func(a *answer) *logv1.Receipt {
		return &logv1.Receipt{Applied: a.applied, Refusal: musterv1.AsRefusal(a.refusal)}
	}
	return proto.Equal(receipt(a), receipt(b))
}

// tellCheckers tells the checker now, and that of a later history too: the request may still be on its way then.
func (w *world) tellCheckers(tell func()) {
	w.told = append(w.told, tell)
	tell()
}

// forgetLostHistory is for a restore.
func (w *world) forgetLostHistory() {
	for _, tell := range w.told {
		tell()
	}
	w.revoked = nil
}
