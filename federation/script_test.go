package federation_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var update = flag.Bool("update", false, "rewrite the output in the scripts of testdata")

// TestScripts plays the scripts of testdata, and compares what each command prints with what stands below it.
// testdata/README.md describes their form and their commands.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			script, err := os.ReadFile(path)
			require.NoError(t, err)
			played := playScript(t, string(script))
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(played), 0o644))
				return
			}
			require.Equal(t, string(script), played, "if the new output is right, run: go test ./federation -run Scripts -update")
		})
	}
}

// outputMark is the line between a command and its output.
const outputMark = "\n----"

// playScript returns the script with the output that its commands give.
func playScript(t *testing.T, script string) string {
	p := &player{t: t}
	paragraphs := strings.Split(strings.TrimSpace(script), "\n\n")
	for i, paragraph := range paragraphs {
		written, _, _ := strings.Cut(paragraph, outputMark)
		lines := withoutComments(written)
		if len(lines) == 0 {
			continue
		}
		p.output = nil
		p.play(strings.Fields(lines[0]), flowDocuments(lines[1:]))
		paragraphs[i] = written
		if len(p.output) > 0 {
			paragraphs[i] += outputMark + "\n" + strings.Join(p.output, "\n")
		}
	}
	return strings.Join(paragraphs, "\n\n") + "\n"
}

func withoutComments(text string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		if !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

// flowDocuments returns documents as a world takes them, without their braces. An indented line continues a document.
func flowDocuments(lines []string) (docs []string) {
	joined := strings.ReplaceAll(strings.Join(lines, "\n"), "\n ", " ")
	for doc := range strings.Lines(joined) {
		doc = strings.TrimSpace(doc)
		docs = append(docs, strings.TrimSuffix(strings.TrimPrefix(doc, "{"), "}"))
	}
	return docs
}

// scriptStart is the time at which every script begins.
var scriptStart = time.Date(2030, time.January, 7, 9, 0, 0, 0, time.UTC)

// A player carries out the commands of one script.
type player struct {
	t     *testing.T
	world *world
	// output has the lines that the current command has printed.
	output []string
}

func (p *player) printf(format string, args ...any) {
	p.output = append(p.output, fmt.Sprintf(format, args...))
}

func (p *player) play(words, docs []string) {
	command, args := words[0], words[1:]
	if command == "fleet" {
		p.world = newWorld(p.t, docs...)
		p.world.now = scriptStart
		return
	}
	require.NotNil(p.t, p.world, "a script begins with the command fleet")
	switch command {
	case "apply":
		p.apply(strings.Join(args, ""), docs)
	case "schedule":
		p.schedule()
	case "after":
		p.after(args[0])
	case "prepared":
		p.world.report(args[0], args[1], logv1.Progress_Prepared, nil)
		p.printState(args[0])
	case "started":
		p.started(args)
	case "completed":
		p.gone(args, logv1.Outcome_Completed)
	case "stopped":
		p.gone(args, logv1.Outcome_Stopped)
	case "cordon":
		p.cordon(args[0], args[1], musterv1.CordonRequest_Cordon)
	case "uncordon":
		p.cordon(args[0], args[1], musterv1.CordonRequest_Uncordon)
	case "jobs":
		p.printJobs(args)
	case "queues":
		p.printQueues()
	case "reservations":
		p.printReservations()
	default:
		require.FailNow(p.t, "unknown command", "%q is not in testdata/README.md", command)
	}
}

func (p *player) apply(owner string, docs []string) {
	_, err := p.world.try(&logv1.Command{Owner: owner}, docs...)
	if err != nil {
		p.printf("refused: %v", err)
	}
}

// schedule runs rounds until one decides nothing, and requires that a new Planner would decide the same in each.
func (p *player) schedule() {
	w := p.world
	for number := 1; number <= 100; number++ {
		before := w.state.View()
		round := w.planner.Round(before, w.now)
		fresh := federation.NewPlanner(federation.Settings{}).Round(before, w.now)
		requireSame(p.t, []*logv1.Plan{round.Plan()}, []*logv1.Plan{fresh.Plan()})
		if round.Plan() == nil {
			p.printWaiting(round)
			return
		}
		p.printf("round %d at %s", number, clockTime(w.now))
		p.printPlan(before, round.Plan())
		w.must(planned(round.Plan()))
		p.printRebooked(before, w.state.View())
	}
	require.FailNow(p.t, "the rounds do not settle")
}

func (p *player) after(duration string) {
	d, err := time.ParseDuration(duration)
	require.NoError(p.t, err)
	p.world.now = p.world.now.Add(d)
	p.schedule()
}

func (p *player) started(jobs []string) {
	for _, name := range jobs {
		p.world.start(name)
		require.Equal(p.t, running, p.job(name).GetStatus().GetState(), name)
	}
}

// gone has the agents report that the pods of the jobs are gone, and then schedules.
func (p *player) gone(jobs []string, reason logv1.Outcome_Reason) {
	for _, name := range jobs {
		clusters := p.world.where(name)
		require.NotEmpty(p.t, clusters, "%s has no pods", name)
		for cluster := range clusters {
			p.world.report(name, cluster, logv1.Progress_Gone, &logv1.Outcome{Reason: reason})
		}
	}
	p.schedule()
}

func (p *player) cordon(cluster, node string, action musterv1.CordonRequest_Action) {
	cordon := &logv1.Cordon{Cluster: cluster, Node: node, Action: action}
	p.world.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: cordon}})
}

func (p *player) job(name string) *musterv1.Job {
	return p.world.state.View().Job(p.world.id(name))
}
