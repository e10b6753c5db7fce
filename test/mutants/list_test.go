package mutants

import (
	"fmt"
	"regexp"
	"strings"
)

// A mutant is one line of production code, changed.
type mutant struct {
	name string
	file string
	// line stands once in the file, apart from its indentation. The mutant has planted in its place.
	line, planted string
	catcher
}

// A catcher is the tests that must fail, and what they must say.
type catcher struct {
	args []string // of `go test`
	says string   // a regular expression
}

// simulation looks for one kind of failure, since a mutant may break several promises.
func simulation(says string) catcher {
	return catcher{[]string{"./test/simulation", "-run", "NoSeed", "-seeds", "3000", "-only", says}, regexp.QuoteMeta(says)}
}

func promise(number int) catcher { return simulation(fmt.Sprintf("promise %d is broken", number)) }

func test(folder, name string) catcher {
	return catcher{[]string{folder, "-run", name}, "--- FAIL: " + name}
}

var oracle = catcher{[]string{"./federation", "-run", "TheOracle", "-cases", "20000"}, `with -first-case \d+`}

const (
	state  = "federation/internal/state/"
	round  = "federation/internal/round/"
	policy = "federation/internal/policy/"
)

const sliceRivals = `if a.State != state.Running || a.Priority != claim.priority || a.Queue != claim.leaf.Name || a.Booked || a.Interactive != "" {`

var mutants = []mutant{
	// Promise 1: nothing is lost, and a request takes effect once.
	{
		"a request that is sent again is carried out again", state + "apply.go",
		"if receipt := s.receipt(cmd.GetRequest()); receipt != nil {", "if receipt := s.receipt(nil); receipt != nil {", promise(1),
	},
	{
		"a finished job is pruned at once", round + "timers.go",
		"return timer.At + state.Time(settings.Retention)", "return timer.At", promise(1),
	},
	{
		"an entry of a deposed proposer is applied", "storage/raftstore/fsm.go",
		"if proposerTerm != entry.Term {", "if proposerTerm > entry.Term {",
		test("./storage/raftstore", "TestAnEntryOfAnotherTermIsSkipped"),
	},

	// Promise 2: limits hold, and usage equals the live attempts.
	{
		"a piece that is gone stays charged", state + "index.go",
		"s.chargePieces(before, gone, -1)", "", promise(2),
	},
	{
		"what others' pods hold of a node counts as free", state + "node.go",
		"n.Capacity = n.all.Without(n.foreign)", "", promise(2),
	},
	{
		"an agent's abilities are not looked at", state + "shape.go",
		"return needs.Without(c.Abilities)", "return 0 * needs", promise(2),
	},
	{
		"what a cluster allows one queue, it allows all", state + "privilege.go",
		"holdsQueue := func(parent string) bool { return Within(queue, parent) }", "holdsQueue := func(string) bool { return true }", promise(2),
	},
	{
		"a node affinity's negations are ignored", state + "affinity.go",
		"return found == r.Negated", "return !found", promise(2),
	},
	{
		"a max of a model is ignored", state + "ledger.go",
		"if !offer(Scope{Queue: queue.Name, Segment: segment}, queue.Local[segment].Max) {",
		`if segment.Model == "" && !offer(Scope{Queue: queue.Name, Segment: segment}, queue.Local[segment].Max) {`, promise(2),
	},
	{
		"a job is accepted above its queue's maxPriority", state + "queuepolicy.go",
		"if !by.confined || priority <= p.MaxPriority {", "if !by.confined || priority-1 <= p.MaxPriority {", simulation("above the maxPriority"),
	},
	{
		"a queue's maxTimeLimit is not inherited", state + "queuepolicy.go",
		"defaultLimit, maxLimit = cmp.Or(defaultLimit, doc.DefaultTimeLimit), cmp.Or(maxLimit, doc.MaxTimeLimit)",
		"if defaultLimit = cmp.Or(defaultLimit, doc.DefaultTimeLimit); queue.Children == 0 { maxLimit = doc.MaxTimeLimit }", promise(2),
	},
	{
		"an update may go above a queue's maximums", state + "update.go",
		"if refusal := v.checkPolicy(by, record, update); refusal != nil && !record.State.Finished() {",
		"if refusal := v.checkPolicy(by, record, update); refusal != nil && moves {", simulation("was updated above"),
	},
	{
		"a job takes what an admin has granted to another queue", state + "queuepolicy.go",
		"if queue == job.Queue && priority <= job.Priority {", "if priority <= job.Priority {", simulation("was moved above"),
	},
	{
		"a requeue may go above a queue's maximums", state + "requeue.go",
		"if refusal := policy.check(by, whole.Queue, record.TimeLimit, record.Priority); refusal != nil {",
		"if refusal := policy.check(caller{}, whole.Queue, record.TimeLimit, record.Priority); refusal != nil {", simulation("was requeued above"),
	},
	{
		"a job gets no default time limit", state + "enqueue.go",
		"doc = policy.WithDefaults(doc)", "", simulation("has the wrong time limit"),
	},
	{
		"a piece is counted again when another of its gang goes", state + "hours.go",
		"ended[piece.Cluster] = change.Before.livePieceAt(i) != nil && change.After.livePieceAt(i) == nil",
		"ended[piece.Cluster] = change.After.livePieceAt(i) == nil", simulation("hours are not the pods' own"),
	},
	{
		"hours count from an attempt's start, and not from its placement", state + "hours.go",
		"start := max(a.Placed, v.CountedFrom, (DayOf(end) - KeptDays).Start())",
		"start := max(a.Placed, a.Started, v.CountedFrom, (DayOf(end) - KeptDays).Start())", simulation("hours are not those of the pieces"),
	},
	{
		"hours count from before the level rose", state + "account.go",
		"s.CountedFrom = s.Now", "", simulation("a report's hours"),
	},
	{
		"a report leaves out the attempts that still hold room", "federation/internal/hours/hours.go",
		"t.addRunning(now)", "", simulation("hours are not the pods' own"),
	},
	{
		"the hours of a failed attempt count as lost", state + "hours.go",
		"wasPreempted := attempt.Outcome.GetReason() == logv1.Outcome_Preempted",
		"wasPreempted := attempt.Outcome.GetReason() != logv1.Outcome_Completed", simulation("lost hours are not"),
	},

	// Promise 3: a gang starts whole, or is rolled back.
	{
		"a late start is never rolled back", round + "timers.go",
		"return max(timer.At, leaderSince) + state.Time(settings.StartTimeout)", "return timer.At + 1000*state.Time(settings.StartTimeout)", promise(3),
	},
	{
		"a gang spans clusters that differ in its sameClusterLabel", state + "shape.go",
		"return SpanGroup{network: c.Network(), label: label}", "return SpanGroup{network: c.Network(), label: label[:0]}", promise(3),
	},
	{
		"a set that names several models is mixed", state + "modelchoice.go",
		"if len(s.Sets[i].Models) > 1 {", "if false {", oracle,
	},

	// Promise 4: no job runs twice.
	{
		"the leader answers heartbeats without Term.Verify", "internal/loop/dispatcher.go",
		"if err := d.cfg.Term.Verify(ctx); err != nil {", "if err := ctx.Err(); err != nil {", promise(4),
	},
	{
		"Term.Verify asks no quorum", "storage/raftstore/term.go",
		"began := time.Now()", "began := time.Time{}",
		test("./storage/raftstore", "TestALeaderThatIsCutOffConfirmsAndCommitsNothing"),
	},
	{
		"an agent starts pieces that are not in its journal", "internal/loop/agent.go",
		"if err := a.cfg.Write(effects); err != nil {", "if err := a.cfg.Write(protocol.Effects{Pin: effects.Pin}); err != nil {", promise(4),
	},
	{
		"a silent cluster's job runs elsewhere before its pods have stopped themselves", state + "silence.go",
		"return quiet >= killed+killed/1000+selfStopMargin", "return quiet >= killed/2", promise(4),
	},
	{
		"an attempt is given up while its pods are still stopping", state + "attempt.go",
		"case a.Outcome != nil && !a.Launched:", "case a.Outcome != nil:", promise(4),
	},

	// Promise 5: a guarantee comes back, and only borrowers pay for it.
	{
		"no guarantee is taken back", policy + "ground.go",
		`return logv1.Victim_Guarantee, !r.objectionToClaim(r.Claimant.titles, wholeFleet, v, lacked).Exists()`,
		"return logv1.Victim_Guarantee, false", promise(5),
	},
	{
		"no guarantee is taken back for a gang", round + "victims.go",
		"if pods > most[set] {", "if pods > min(1, most[set]) {", promise(5),
	},
	{
		"guaranteed attempts are evicted as if they borrowed", policy + "guarantee.go",
		"case stake != nil && !stake.IsOver(v.Lacked, r.gone[stake]):", "case false:", promise(5),
	},
	{
		"the victims of one claim are each judged as if the others stayed", policy + "guarantee.go",
		"gone.Charge(sign, loss)", "gone.Charge(0, loss)", oracle,
	},
	{
		"a guarantee in a cluster protects nothing", policy + "guarantee.go",
		`case segment.Cluster == "" && q.HasClusterStake() && r.isWithinItsClusters(q, v):`, "case false:", oracle,
	},
	{
		"a guarantee of a model protects nothing", policy + "guarantee.go",
		`case segment.Model == "" && r.isWithinItsModels(q, v):`, "case false:", oracle,
	},
	{
		"no guarantee of a model is taken back", policy + "guarantee.go",
		`if segment.Model != "" && !slices.ContainsFunc(v.Latest().Assignments, segment.Has) {`, `if segment.Model != "" {`, promise(5),
	},
	{
		"free room of a later model goes before a guarantee of an earlier one", round + "finder.go",
		"f.findClaimOnModel(job, t, &found)", "", oracle,
	},
	{
		"a cancelled job keeps all its grace period against a job without a guarantee", policy + "leaving.go",
		"if v.GraceIfEvicted(job, now) < job.Grace() {", "if v.GraceIfEvicted(job, now) > job.Grace() {", test("./federation", "TestAJobWithoutAnyGuaranteeCuts"),
	},
	{
		"a claim that passes a higher priority is no loan", policy + "narrow.go",
		"return p.isLentByClaim(job)", "return false", test("./federation", "TestALowerPriorityThatPassesByAClaim"),
	},
	{
		"a claim starts on nodes that no longer spread it", round + "claims.go",
		"case !s.view.StillSuits(h.Job.Shape, claim.Assignments):", "case s.view.PiecesOf(h.Job.Shape, claim.Assignments) == nil:",
		test("./federation", "TestAClaimIsMadeAgainIfALabelChanges"),
	},
	{
		"jobs of a protected queue are evicted", state + "protected.go",
		"return queue.Spec.GetProtected()", "return false", promise(5),
	},
	{
		"a time slice ends for a job of another priority", policy + "slice.go",
		sliceRivals, strings.Replace(sliceRivals, "a.Priority != claim.priority || ", "", 1), simulation("a time slice to another priority"),
	},
	{
		"a time slice ends for a job of another queue", policy + "slice.go",
		sliceRivals, strings.Replace(sliceRivals, "a.Queue != claim.leaf.Name || ", "", 1), simulation("a time slice to another queue"),
	},
	{
		"a time slice ends early", policy + "ground.go",
		"return logv1.Victim_TimeSlice, r.policy.makesWayFrom(v.Allocation, r.Claimant.slices) <= r.policy.now",
		"return logv1.Victim_TimeSlice, r.policy.makesWayFrom(v.Allocation, r.Claimant.slices) < Never", simulation("a time slice early"),
	},
	{
		"a queue cannot opt out of its parent's time slices", state + "queuepolicy.go",
		"slice, order = cmp.Or(slice, doc.TimeSlice), cmp.Or(order, doc.Order)",
		`if order = cmp.Or(order, doc.Order); duration(slice) == 0 { slice = doc.TimeSlice }`, simulation("in a queue that has none"),
	},
	{
		"a time slice costs a retry", state + "retry.go",
		"case reason == logv1.Outcome_TimeLimit && j.RetriesAtTimeLimit:",
		`case reason == logv1.Outcome_TimeLimit && j.RetriesAtTimeLimit, a.Outcome.GetCause().GetArgs()["ground"] == "TimeSlice":`,
		simulation("has cost a retry"),
	},
	{
		"a claim is dropped before its victims have gone", round + "claims.go",
		"case victimsHang <= s.now:", "case victimsHang <= s.now || h.Job.Leaf.Backlog.Policy.TimeSlice > 0:", simulation("no placement results"),
	},

	// Promise 6: every job that fits starts.
	{
		"a job avoids for good a cluster that has once refused it", state + "timer.go",
		"job.setAvoid(nil)", "", promise(6),
	},
	{
		"no room is held for a large job", round + "grant.go",
		"if due := s.jobsDueForHolds(blocked); len(due) > 0 {", "if due := s.jobsDueForHolds(blocked); len(due) < 0 {", test("./federation", "TestAGangOfTheWholeFleetStartsWhileSmallJobsKeepComing"),
	},
	{
		"a job starves unseen behind higher priorities in its line", round + "grant.go",
		"if !line.MayHideOlder {", "if line.HasJob() {", test("./federation", "TestAJobStarvesAlsoBehindItsOwnLikeOfAHigherPriority"),
	},
	{
		"a job that has had service waits for good behind those that have had none", state + "timer.go",
		"case j.State == Pending && j.Served > 0:", "case false:", simulation("starves behind"),
	},

	// Promise 7: a reservation is honoured, or broken for a cause.
	{
		"borrowers stay on booked room", state + "hold.go",
		"s.evict(old, cmd)", "", promise(7),
	},
	{
		"a booking keeps a node that is cordoned", state + "review.go",
		"isClosed := node == nil || cluster.Cordoned(key.Name) || (node.MaxPods == 0 && s.Level >= level.BookedPods)",
		"isClosed := node == nil || (node.MaxPods == 0 && s.Level >= level.BookedPods)", promise(7),
	},
	{
		"a stage books any model", "federation/internal/calendar/booking.go",
		"return (len(s.Models) == 0 || slices.Contains(s.Models, model)) && s.Selects(labels, taints)", "return s.Selects(labels, taints)", promise(7),
	},
	{
		"more pods are booked than a node takes", state + "node.go",
		"if n == nil || n.podLimit == nil || v.Level < level.BookedPods {", "if n == nil || v.Level <= level.BookedPods {", promise(7),
	},
	{
		"a booking loses its room when another node is cordoned", state + "review.go",
		"case !r.mayUse(cluster):", "case !r.mayUse(cluster) || len(cluster.Cordons) > 0:", promise(7),
	},
	{
		"Apply books room that has gone since the leader found it", state + "book.go",
		"if fits, _ := s.Fits(r, r.Series, All); !fits {", "if false {", promise(7),
	},
	{
		"Apply moves a booking to room that has gone since the leader found it", state + "rebook.go",
		"fits, _ := s.Fits(r, []Series{found}, upTo)", "fits := upTo > 0", test("./federation", "TestAStaleSearchForOtherRoomIsMadeAgain"),
	},
	{
		"a request keeps the answer that its admission is outdated", state + "apply.go",
		"if cause.Outdated.Is(refusal.GetCause()) {", "if false {", test("./federation", "TestARequestWhoseRoomHasGoneMeanwhileIsAdmittedAgain"),
	},

	// Promise 8: the same log gives the same state and plans.
	{
		"a snapshot forgets when shares were last balanced", state + "restore.go",
		"s.Balanced = Time(h.GetBalanced())", "", promise(8),
	},
	{
		"a snapshot forgets the hours", state + "restore.go",
		"s.restoreHours(kind.Hours)", "", promise(8),
	},
	{
		"a snapshot forgets the half-life", state + "restore.go",
		"s.HalfLife = time.Duration(h.GetHalfLife())", "", promise(8),
	},
	{
		"a new leader's shorter half-life never reaches the log", round + "ideals.go",
		"if s.view.HalfLife != s.settings.HalfLife && s.view.Level >= level.Accounting {",
		"if s.view.HalfLife < s.settings.HalfLife && s.view.Level >= level.Accounting {", simulation("the state has a half-life"),
	},
	{
		"a Planner keeps a ranking that no longer holds", "federation/internal/cache/cache.go",
		"delete(c.rankings, leaf)", "", promise(8),
	},
	{
		"a broker whose state differs goes on", "broker/internal/roster/hello.go",
		"response.Diverged = r.review(req.GetId()) == outvoted", "", test("./broker", "TestABrokerWhoseStateDiffersHaltsAndSaysHowToRecover"),
	},

	// Promise 9: nobody stalls the rest.
	{
		"a round has no budget", round + "budget.go",
		"return own <= b.limit/accountsPerBudget && b.wasted <= b.limit", "return true",
		test("./"+round, "TestOnceTheRoundsBudgetIsWastedEachAccountGoesOnUntilItsFirstFailure"),
	},
	{
		"a job defines the resources that it makes up", state + "level1.go",
		"if v.Level >= level.OfferedResources {", "if false {", test("./federation", "TestAJobThatNamesMadeUpResourcesUsesNothingUp"),
	},
	{
		"every broker checks an agent's nodes for itself", "internal/protocol/view.go",
		"return admitted, nil", "return commands, nil", simulation("a command that it has not admitted"),
	},
	{
		"a heartbeat is not answered while a write is in flight", "internal/loop/dispatcher.go",
		"if !d.agents.Owes() {", "if !d.agents.Owes() || d.write != nil {", promise(9),
	},

	// Promise 10: a job has succeeded only if its work ran to its end.
	{
		"a gang has succeeded when one of its pieces has", state + "retry.go",
		"if !slices.ContainsFunc(a.Pieces, func(p Piece) bool { return !p.Completed }) {", "if slices.ContainsFunc(a.Pieces, func(p Piece) bool { return p.Completed }) {", promise(10),
	},
	{
		"a piece that was told to stop has completed", state + "attempt.go",
		"case outcome.GetReason() == logv1.Outcome_Completed:",
		"case outcome.GetReason() == logv1.Outcome_Completed || outcome.GetReason() == logv1.Outcome_Stopped:", promise(10),
	},
	{
		"a pod's exit counts before its phase is final", "member/internal/kube/pod.go",
		"p.isFinal = p.removed || hasFinalPhase(view.status)", "p.isFinal = p.verdict != nil",
		test("./member/internal/kube", "TestHowAPodEnds"),
	},

	{
		"a launcher has completed when one of its pieces has", state + "launcher.go",
		"return sets != 0", "return sets != 0 || a.Pieces[0].CompletedSets != 0",
		test("./federation", "TestAJobHasSucceededOnceAllPodsOfItsLauncherHave"),
	},

	// Promise 11: dependencies and arrays.
	{
		"a job comes after one that has ended in any way", state + "dependency.go",
		"return state == Succeeded", "return state.Finished()", promise(11),
	},
	{
		"an array runs one task too many", state + "array.go",
		"s.releaseTasks(array, array.Array.Parallel-counts.active)", "s.releaseTasks(array, array.Array.Parallel-counts.active+1)", promise(11),
	},
	{
		"an array's tasks do not wait for its dependencies", state + "array.go",
		"case array.Awaits == 0:", "default:", promise(11),
	},

	// Upgrades, clocks and tokens.
	{
		"a rule of level 2 holds at level 1", state + "access.go",
		"if s.Level >= level.RetiredTokens {", "if s.Level >= level.First {",
		catcher{[]string{"./test/formats"}, "--- FAIL: "},
	},
	{
		"a leader trusts its own clock", "internal/clock/clock.go",
		"median := p.median(p.votes(notOutvoted))", "median := p.Now.Wall", simulation("by a wrong clock"),
	},
	{
		"a revoked token can be made again", state + "access.go",
		"s.retired.put(string(token.GetHash()), true)", "", simulation("was revoked, and is back"),
	},
}
