package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// runIdle starts a piece that only waits, and returns it with its supervisor's id.
func (r rig) runIdle(job uint64) (*busv1.Piece, int) {
	piece := newPiece(job, 1, "echo $PPID; exec sleep 600")
	r.run(piece)
	supervisor, err := strconv.Atoi(r.said(piece, 0))
	require.NoError(r.t, err)
	return piece, supervisor
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	require.Eventually(t, func() bool { _, alive := findProcess(pid); return !alive }, time.Minute, time.Millisecond)
}

func TestOneSupervisorServesAllPiecesAndExitsWithTheLastOnceItsAgentHasGone(t *testing.T) {
	r := newRig(t, t.TempDir())
	first, supervisor := r.runIdle(1)
	second, same := r.runIdle(2)
	require.Equal(t, supervisor, same)
	r.Stop(first)
	r.outcome(first)
	require.Len(t, podProcesses(second), 1)

	r.Close()
	next := newRig(t, string(r.Store))
	next.Adopt(&busv1.JournalEntry{Piece: second})
	next.Stop(second)
	require.Equal(t, logv1.Outcome_Stopped, next.outcome(second).GetReason())
	awaitEnd(t, supervisor)
}

func TestAnotherSupervisorFollowsOneThatWasEnded(t *testing.T) {
	r := newRig(t, t.TempDir())
	for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGHUP} {
		piece, supervisor := r.runIdle(uint64(1 + i))
		require.NoError(t, syscall.Kill(supervisor, signal))
		require.Equal(t, logv1.Outcome_Lost, r.outcome(piece).GetReason())
		awaitEnd(t, supervisor)
	}
}

func TestPiecesLeaveNoFileOrZombieInTheSupervisor(t *testing.T) {
	r := newRig(t, t.TempDir())
	idle, supervisor := r.runIdle(1)
	defer r.outcome(idle)
	defer r.Stop(idle)
	held := func() string {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", supervisor))
		children := 0
		for _, pid := range listProcesses() {
			children += strings.Count(string(readProc(pid, "status")), fmt.Sprintf("PPid:\t%d\n", supervisor))
		}
		return fmt.Sprint(len(files), " files and ", children, " children")
	}
	r.await(idle, logv1.Progress_Running)
	before := held()
	for i, script := range []string{"echo done", "echo failed; exit 1", "setsid sleep 600 & sleep 600 &", ""} {
		piece := newPiece(uint64(2+i), 2, script)
		if script == "" {
			piece.PodSets[0].Command = []string{"no-such-program"}
		}
		r.run(piece)
		r.outcome(piece)
	}
	require.Eventually(t, func() bool { return held() == before }, time.Minute, 10*time.Millisecond, "it had %s", before)
}

func TestEachPodHasItsOwnPathAndMark(t *testing.T) {
	r, folder := newRig(t, t.TempDir()), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "sh"), []byte("#!/bin/sh\necho own\n"), 0o700))
	own, plain := newPiece(1, 1, ""), newPiece(2, 1, "grep 'file locks' /proc/self/limits")
	own.PodSets[0].Env = map[string]string{"PATH": folder}
	for _, piece := range []*busv1.Piece{own, plain} {
		r.run(piece)
		r.outcome(piece)
	}
	require.Equal(t, "own", r.said(own, 0))
	require.Contains(t, r.said(plain, 0), fmt.Sprint(markOf(plain).lockLimit))
	require.Empty(t, podProcesses(plain), "the supervisor does not keep the mark")
}

func TestASupervisorTakesOnePieceFromAnAgentOfTheFirstRelease(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, "echo up; exec sleep 600")
	dir := r.dir(piece)
	require.NoError(t, dir.Create(piece))
	require.NoError(t, syscall.Mkfifo(dir.Path(controlFile), 0o600))
	control, err := os.OpenFile(dir.Path(controlFile), os.O_RDWR, 0)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := &exec.Cmd{Path: self, Args: []string{supervisorName, string(dir.Dir), ""}, Stdin: control}
	require.NoError(t, cmd.Start())
	require.NoError(t, control.Close())

	r.Adopt(&busv1.JournalEntry{Piece: piece})
	require.Equal(t, "up", r.said(piece, 0))
	dir.send("s")
	require.Equal(t, logv1.Outcome_Stopped, r.outcome(piece).GetReason())
	require.NoError(t, cmd.Wait())
}

func TestTheAgentEnforcesALeaseIfTheSupervisorHasStalled(t *testing.T) {
	r, piece := newRig(t, t.TempDir()), newPiece(1, 1, "echo $PPID; exec sleep 600")
	piece.LeaseNanos, piece.GraceNanos = int64(time.Hour), 0
	require.NoError(t, r.Touch(Clock()))
	r.run(piece)
	supervisor, err := strconv.Atoi(r.said(piece, 0))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGSTOP))
	defer r.outcome(piece)
	defer func() { require.NoError(t, syscall.Kill(supervisor, syscall.SIGCONT)) }()
	running := podProcesses(piece)
	require.Len(t, running, 1)

	require.NoError(t, r.Touch(Clock()-2*time.Hour))
	awaitEnd(t, running[0].pid)
}

func TestAFullSupervisorIsFollowedByAnother(t *testing.T) {
	r := newRig(t, t.TempDir())
	first, supervisor := r.runIdle(1)
	r.mu.Lock()
	r.live[2] = &livePiece{piece: newPiece(2, podsOfSupervisor-1, ""), supervisor: r.supervisor.started}
	r.mu.Unlock()
	last, other := r.runIdle(3)
	require.NotEqual(t, supervisor, other)
	for _, piece := range []*busv1.Piece{first, last} {
		r.Stop(piece)
		r.outcome(piece)
	}
	awaitEnd(t, supervisor)
}
