package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Serve connects a session to its pod through the API server.
func (b *Backend) Serve(ctx context.Context, session *pod.Session) error {
	w, p, view := b.runningPod(session)
	if p == nil {
		return pod.ErrNotRunning
	}
	if session.IsAttach() {
		return w.attach(ctx, session, p, view)
	}
	if !session.IsForward() {
		code, err := b.api.streamSession(ctx, session, view, session.GetCommand())
		if err != nil {
			return err
		}
		return session.Exit(code)
	}
	if view.hostNetwork {
		return errors.New("the pod is on its node's network, where a forward could reach other programs than its own")
	}
	return b.api.forward(ctx, session, view)
}

// runningPod returns nil unless the main container of a session's pod runs.
func (b *Backend) runningPod(session *pod.Session) (*worker, *trackedPod, *podView) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := b.workers[session.Job]
	if w == nil || w.piece.GetAttempt() != session.Attempt {
		return nil, nil, nil
	}
	for _, p := range w.pods {
		if p.Rank == session.GetRank() && p.view != nil && p.view.mainState().Running != nil {
			return w, p, p.view
		}
	}
	return nil, nil, nil
}

// stream runs a command in a container or, without one, attaches to the container's own.
func (a *api) stream(ctx context.Context, view *podView, container string, command []string, streams remotecommand.StreamOptions) error {
	subresource := "exec"
	if command == nil {
		subresource = "attach"
	}
	request := forObject(a.client.Get(), podsResource, view).SubResource(subresource).Param("container", container)
	for _, arg := range command {
		request.Param("command", arg)
	}
	for name, isUsed := range map[string]bool{"stdin": streams.Stdin != nil, "stdout": streams.Stdout != nil, "stderr": streams.Stderr != nil, "tty": streams.Tty} {
		request.Param(name, strconv.FormatBool(isUsed))
	}
	executor, err := remotecommand.NewWebSocketExecutor(a.config, http.MethodGet, request.URL().String())
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

// streamSession is stream for a session and the pod's main container. It returns the exit code of a command, and 0 for an attach.
func (a *api) streamSession(ctx context.Context, session *pod.Session, view *podView, command []string) (code int, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	input, feed := io.Pipe()
	defer input.Close()
	streams := remotecommand.StreamOptions{Stdin: input, Stdout: session.Output(), Stderr: session.Errors()}
	var resize func(*musterv1.TerminalSize)
	if session.GetTerminal() != nil {
		sizes := sizeQueue{latest: make(chan *musterv1.TerminalSize, 1), ended: ctx.Done()}
		sizes.put(session.GetTerminal())
		streams.Tty, streams.Stderr, streams.TerminalSizeQueue, resize = true, nil, sizes, sizes.put
	}
	if command == nil {
		streams = withGoAhead(streams)
	}
	if err := session.Accept(); err != nil {
		return 0, err
	}
	go session.Feed(feed, func() { _ = feed.Close() }, resize)
	err := a.stream(ctx, view, view.mainContainer, command, streams)
	if exit, hasExited := errors.AsType[exec.CodeExitError](err); hasExited {
		return exit.Code, nil
	}
	return 0, err
}

// A sizeQueue has a terminal's latest size, until Kubernetes' client takes it.
type sizeQueue struct {
	latest chan *musterv1.TerminalSize
	ended  <-chan struct{}
}

// put is for one goroutine at a time.
func (q sizeQueue) put(size *musterv1.TerminalSize) {
	select {
	case <-q.latest:
	default:
	}
	q.latest <- size
}

func (q sizeQueue) Next() *remotecommand.TerminalSize {
	select {
	case size := <-q.latest:
		return &remotecommand.TerminalSize{Height: uint16(size.GetRows()), Width: uint16(size.GetColumns())}
	case <-q.ended:
		return nil
	}
}

// forward has a connection to the API server for each session, so that one that stalls holds up no other.
func (a *api) forward(ctx context.Context, session *pod.Session, view *podView) error {
	dialer, err := portforward.NewSPDYOverWebsocketDialerForStreaming(forObject(a.client.Get(), podsResource, view).SubResource("portforward").URL(), a.config)
	if err != nil {
		return err
	}
	conn, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return err
	}
	defer conn.Close()
	headers := func(kind string) http.Header {
		h := http.Header{}
		h.Set(corev1.StreamType, kind)
		h.Set(corev1.PortHeader, fmt.Sprint(session.GetPort()))
		h.Set(corev1.PortForwardRequestIDHeader, "0")
		return h
	}
	problems, err := conn.CreateStream(headers(corev1.StreamTypeError))
	if err != nil {
		return err
	}
	data, err := conn.CreateStream(headers(corev1.StreamTypeData))
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() {
		if problem, _ := io.ReadAll(problems); len(problem) > 0 { // If the connection fails, so does the other stream.
			end(fmt.Errorf("%.*s", longestMessage, problem))
		}
	}()
	return session.Forward(ctx, data, func() { _ = data.Close() })
}
