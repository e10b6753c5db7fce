package kube

import (
	"bytes"
	"context"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Only a container that runs can be attached to, and what it has written by then is lost to the session. So the command of an
// interactive job waits behind a shell for one empty line, which the agent sends once it has attached.

func setInteractive(main *corev1.Container, kind string) {
	main.Command = append([]string{"sh", "-c", `read -r _ && exec "$@"`, "sh"}, main.Command...)
	main.Stdin, main.StdinOnce, main.TTY = true, true, kind == musterv1.InteractiveTerminal
}

// withGoAhead returns streams that send that line first, and hide a terminal's echo of it.
func withGoAhead(streams remotecommand.StreamOptions) remotecommand.StreamOptions {
	streams.Stdin = io.MultiReader(strings.NewReader("\n"), streams.Stdin)
	if streams.Tty {
		streams.Stdout = &echoDropper{Writer: streams.Stdout}
	}
	return streams
}

type echoDropper struct {
	io.Writer
	hasDropped bool
}

func (d *echoDropper) Write(data []byte) (int, error) {
	rest := data
	if !d.hasDropped {
		rest, d.hasDropped = bytes.TrimPrefix(data, []byte("\r\n")), true
	}
	_, err := d.Writer.Write(rest)
	return len(data), err
}

// An attachment is what a worker knows of the session of an interactive piece. The Backend's mutex guards it.
type attachment struct {
	// deadline is when the session must have come. It is zero until the pod runs.
	deadline time.Time
	hasCome  bool
	// isLost means that the session has ended before the command. The command may then have read the end of its input, and taken
	// that for success.
	isLost bool
}

// attach serves the one session of an interactive pod, and stops the piece if that ends first.
func (w *worker) attach(ctx context.Context, session *pod.Session, p *trackedPod, view *podView) error {
	if !w.takeSession(p) {
		return pod.ErrNotInteractive
	}
	_, err := w.backend.api.streamSession(ctx, session, view, nil)
	if err != nil {
		w.backend.mu.Lock()
		defer w.backend.mu.Unlock()
		w.attachment.isLost = true
		w.wake.notify()
		return err
	}
	// An attach has no exit code, so that comes from the pod's status.
	select {
	case <-p.stopped:
	case <-ctx.Done():
		return ctx.Err()
	}
	exit := w.viewOf(p).mainState().Terminated
	if exit == nil {
		return pod.ErrPodEnded
	}
	return session.Exit(int(exit.ExitCode))
}

func (w *worker) takeSession(p *trackedPod) bool {
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	isFirst := p.IsInteractive(w.piece) && !w.attachment.hasCome
	w.attachment.hasCome = w.attachment.hasCome || isFirst
	return isFirst
}

// checkSession returns why an interactive piece must stop, or nil. The caller holds the mutex.
func (w *worker) checkSession() *logv1.Outcome {
	a := &w.attachment
	switch {
	case !w.pods[0].IsInteractive(w.piece):
	case a.isLost:
		return pod.Disconnected(true)
	case a.hasCome || !w.allPods((*trackedPod).hasRun):
	case a.deadline.IsZero():
		a.deadline = time.Now().Add(pod.SessionPatience)
	case time.Now().After(a.deadline):
		return pod.Disconnected(false)
	}
	return nil
}
