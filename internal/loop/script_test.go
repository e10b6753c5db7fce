package loop_test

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
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/protocol"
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
			played := newWorld(t).playScript(string(script))
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(played), 0o644))
				return
			}
			require.Equal(t, string(script), played, "if the new output is right, run: go test ./internal/loop -update")
		})
	}
}

// outputMark is the line between a command and its output.
const outputMark = "\n----"

// playScript returns the script with the output that its commands give.
func (w *world) playScript(script string) string {
	paragraphs := strings.Split(strings.TrimSpace(script), "\n\n")
	for i, paragraph := range paragraphs {
		written, _, _ := strings.Cut(paragraph, outputMark)
		w.output = nil
		for _, command := range commandsOf(written) {
			w.play(command)
		}
		paragraphs[i] = written
		if len(w.output) > 0 {
			paragraphs[i] += outputMark + "\n" + strings.Join(w.output, "\n")
		}
	}
	return strings.Join(paragraphs, "\n\n") + "\n"
}

// commandsOf leaves out comments, and joins an indented line to the one before.
func commandsOf(text string) (commands []string) {
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\n ", " "), "\n") {
		if !strings.HasPrefix(line, "#") {
			commands = append(commands, line)
		}
	}
	return commands
}

// play carries out one command, and all that follows from it without time passing.
func (w *world) play(line string) {
	command, rest, _ := strings.Cut(line, " ")
	args := strings.Fields(rest)
	switch command {
	case "unseen":
		seen := len(w.output)
		w.play(rest)
		w.output = w.output[:seen]
		w.printedAt = 0
	case "start":
		w.startAgent(args[0])
	case "crash":
		w.host(args[0]).agent = nil
	case "apply":
		w.apply(rest)
	case "tick":
		w.tick()
	case "wait":
		w.wait(rest)
	case "prepared", "running", "refused", "completed", "stopped":
		w.host(args[0]).report(args[1], command)
	case "lose":
		w.lose(args[0], w.host(args[1]))
	case "mend":
		w.host(args[0]).losesUps = false
		w.host(args[0]).losesDowns = false
	case "elect":
		w.elect()
	case "block":
		w.blocked[rest] = true
	case "unblock":
		require.True(w.t, w.blocked[rest], "%q is not blocked", rest)
		delete(w.blocked, rest)
	case "job":
		w.printJob(args[0])
	case "clusters":
		w.printClusters()
	default:
		require.FailNow(w.t, "unknown command", "%q is not in testdata/README.md", command)
	}
	w.settle()
}

func (w *world) apply(text string) {
	file, err := document.Read("script", strings.NewReader(text), federation.Check)
	require.NoError(w.t, err)
	submit := &logv1.Submit{Documents: file.Documents}
	w.commit(&logv1.Command{Op: &logv1.Command_Submit{Submit: submit}})
}

// wait ticks many times, and prints no heartbeat that has no news, nor its answer.
func (w *world) wait(duration string) {
	d, err := time.ParseDuration(duration)
	require.NoError(w.t, err)
	w.hidesRoutine = true
	for range d / protocol.TickInterval {
		w.tick()
	}
	w.hidesRoutine = false
}

func (w *world) lose(direction string, h *host) {
	require.Contains(w.t, []string{"from", "to"}, direction)
	if direction == "from" {
		h.losesUps = true
	} else {
		h.losesDowns = true
	}
}

func (w *world) printJob(name string) {
	id, err := w.state.View().Find("", name)
	require.NoError(w.t, err)
	status := w.state.View().Job(id).GetStatus()
	line := fmt.Sprintf("%s is %s, attempt %d", name, status.GetState(), status.GetAttempt())
	for _, attempt := range status.GetAttempts() {
		if attempt.GetReason() != "" {
			line += "; an attempt ended as " + attempt.GetReason()
		}
	}
	w.output = append(w.output, line)
}

func (w *world) printClusters() {
	for _, cluster := range w.state.View().Clusters() {
		agent := w.state.View().Member(cluster.GetName()).Agent
		state := cluster.GetStatus().GetState()
		w.output = append(w.output, fmt.Sprintf("%s is %s, served by %s", cluster.GetName(), state, describeRun(agent)))
	}
}

// clusterOf returns the document of the cluster that an agent serves: that of "east-standby" is "east".
func clusterOf(agent string) *musterv1.Cluster {
	name, _, _ := strings.Cut(agent, "-")
	nodes := &musterv1.NodeGroup{Count: new(int32(2)), Resources: map[string]string{"cpu": "4"}}
	return &musterv1.Cluster{Name: name, Backend: federation.Simulated, Nodes: []*musterv1.NodeGroup{nodes}}
}
