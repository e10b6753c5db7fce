package simulation

import (
	"cmp"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A script goes to the edges of the rules, which a seed would hardly ever hit. It has no agents and no faults.
type script struct {
	player
	state  *federation.State
	now    time.Time
	log    [][]byte
	played map[string]bool // The combinations of the current line, since nested choices yield some twice.
	// refused says what became of the latest command.
	refused bool
}

func runScript(path string) [][]byte {
	s := &script{state: federation.NewState(), now: time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)}
	s.player = player{view: s.state.View, send: s.commit, verbs: map[string]func(string){
		"wait":   func(d string) { s.now = s.now.Add(must(time.ParseDuration(d))) },
		"round":  func(string) { s.round() },
		"report": s.report,
		"try":    s.try,
		"clear":  func(string) { s.clear() },
		"fields": s.tryEachField,
		"place":  s.place,
		"hold":   s.hold,
		"expire": s.expire,
	}}
	for _, line := range readLines(path) {
		s.played = map[string]bool{}
		s.playAll(line)
	}
	return s.log
}

func (s *script) playAll(line string) {
	if s.played[line] {
		return
	}
	s.played[line] = true
	alternatives := expand(line)
	if alternatives == nil {
		s.play(line)
	}
	for _, alternative := range alternatives {
		s.playAll(alternative)
	}
}

func (s *script) commit(command *logv1.Command) {
	command.Time = cmp.Or(command.Time, s.now.UnixNano())
	data := encode(command)
	s.log = append(s.log, data)
	_, err := s.state.Apply(decode(data))
	s.refused = err != nil
}

// round commits plans until the planner has nothing more to decide. The first may be empty, and still makes a checkpoint.
func (s *script) round() {
	const mostRounds = 20
	planner := federation.NewPlanner(federation.Settings{})
	for i := range mostRounds {
		plan := planner.Round(s.view(), s.now).Plan()
		if plan == nil && i > 0 {
			return
		}
		s.commit(planCommand(cmp.Or(plan, new(logv1.Plan))))
	}
}

// report takes "CLUSTER REPORT", and has the agent say that of each piece there. The cluster * stands for all of them.
func (s *script) report(argument string) {
	cluster, text, _ := strings.Cut(argument, " ")
	for name, member := range s.view().Members() {
		reports := &logv1.Reports{Cluster: name, Agent: member.Agent}
		for _, piece := range s.view().Pieces(name).GetPut() {
			report := &logv1.Report{Job: piece.GetJob(), Attempt: piece.GetAttempt()}
			proto.Merge(report, parse(text, new(logv1.Report)))
			reports.Reports = append(reports.Reports, report)
		}
		if len(reports.Reports) > 0 && (cluster == "*" || cluster == name) {
			s.commit(&logv1.Command{Op: &logv1.Command_Reports{Reports: reports}})
		}
	}
}

// place takes a placement for the newest job. Its attempt is the next one, unless the text says otherwise.
func (s *script) place(text string) {
	job, attempt := s.newest()
	placement := &logv1.Placement{Job: job, Attempt: attempt}
	proto.Merge(placement, parse(text, new(logv1.Placement)))
	s.commit(planCommand(&logv1.Plan{Placements: []*logv1.Placement{placement}}))
}

// hold is like place. A victim's job is given by how much older it is than the newest.
func (s *script) hold(text string) {
	job, attempt := s.newest()
	hold := &logv1.Hold{Job: job, Attempt: attempt}
	proto.Merge(hold, parse(text, new(logv1.Hold)))
	for _, victim := range hold.Victims {
		victim.Job = job - victim.Job
	}
	s.commit(planCommand(&logv1.Plan{Holds: []*logv1.Hold{hold}}))
}

// expire takes an expiry for the newest job. Its timer is given in nanoseconds from now.
func (s *script) expire(text string) {
	expiry := parse(text, new(logv1.Expiry))
	expiry.Job, _ = s.newest()
	expiry.Timer += s.now.UnixNano()
	s.commit(planCommand(&logv1.Plan{Expiries: []*logv1.Expiry{expiry}}))
}

func (s *script) newest() (job uint64, nextAttempt int32) {
	ids := s.jobs()
	id := ids[len(ids)-1]
	return uint64(id), s.view().Job(id).GetStatus().GetAttempt() + 1
}

// try applies a document. If that is accepted, a round shows what it amounts to, and then it is removed again.
func (s *script) try(text string) {
	docs := documents(text)
	s.commit(submit(docs...))
	if s.refused {
		return
	}
	s.round()
	switch doc := docs[0]; {
	case doc.GetQueue() != nil:
		s.delete(&logv1.Delete{Kind: &logv1.Delete_Queue{Queue: doc.GetQueue().GetName()}})
	case doc.GetReservation() != nil:
		s.delete(&logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: doc.GetReservation().GetName()}})
	case doc.GetJob() != nil:
		s.clearJobs()
	}
}

// clear removes all jobs and reservations.
func (s *script) clear() {
	s.clearJobs()
	for r := range s.view().Reservations("", s.now) {
		s.delete(&logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: r.GetName()}})
	}
}

func (s *script) clearJobs() {
	if len(s.jobs()) == 0 {
		return
	}
	s.commit(&logv1.Command{Op: &logv1.Command_Cancel{Cancel: &logv1.Cancel{Selector: new(musterv1.JobSelector)}}})
	s.report("* {progress: Gone, outcome: {reason: Stopped}}")
	for _, id := range s.jobs() {
		s.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: s.view().Job(id).GetStatus().GetId()}})
	}
}

func (s *script) delete(what *logv1.Delete) {
	s.commit(&logv1.Command{Op: &logv1.Command_Delete{Delete: what}})
}
