package kube

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
)

const (
	// Once its pods have stopped, a piece waits this long for the rest of their output.
	lastOutputTimeout = 20 * time.Second
	// The log of a pod that has stopped is asked for at most this often.
	lastOutputTries = 3
)

func (w *worker) dir() pod.Dir { return w.backend.Of(w.piece.GetJob(), w.piece.GetAttempt()) }

// startCopiers begins to copy the output of each pod that has begun to run. Kubernetes drops a pod's log when the pod is
// evicted or deleted, so to ask for the log afterwards would be too late. The caller holds the mutex.
func (w *worker) startCopiers(ctx context.Context) {
	for _, p := range w.pods {
		if p.copyingOutput || !p.hasRun() {
			continue
		}
		p.copyingOutput = true
		view := p.view
		w.copiers.Go(func() { w.followLog(ctx, p, view) })
	}
}

// followLog copies a pod's log, one stream after another. It is done when a stream that began after the pod had stopped
// reaches its end, since any earlier stream may have been cut short.
func (w *worker) followLog(ctx context.Context, p *trackedPod, view *podView) {
	c := newCopier(w.dir(), p.Rank)
	defer c.output.Close()
	failuresSinceStop := 0
	for pause := shortestPause; failuresSinceStop < lastOutputTries && ctx.Err() == nil; pause = nextPause(pause) {
		hadStopped := p.hasStopped()
		err := w.backend.api.streamLog(ctx, view, c)
		switch {
		case hadStopped && err == nil:
			return
		case hadStopped:
			failuresSinceStop++
			_ = sleep(ctx, shortestPause) // The loop's condition notices the end of ctx.
		default:
			select {
			case <-p.stopped:
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
}

// streamLog gives a copier the log of a pod's main container, from about where the copier is, until the stream ends.
func (a *api) streamLog(ctx context.Context, view *podView, c *copier) error {
	request := forObject(a.client.Get(), podsResource, view).
		SubResource("log").
		Param("container", view.mainContainer).
		Param("follow", "true").
		Param("timestamps", "true")
	if !c.latest.IsZero() {
		request.Param("sinceTime", c.latest.UTC().Format(time.RFC3339))
	}
	stream, err := request.Stream(ctx)
	if err != nil {
		return err
	}
	copyErr := c.copy(stream)
	return errors.Join(copyErr, stream.Close())
}

// A copier writes each line of a pod's log once, however often the line is sent. It goes by the lines' timestamps.
type copier struct {
	output     *pod.Writer
	latest     time.Time // the latest timestamp that it has copied
	latestFile string    // keeps that timestamp for the agent's next run
}

// newCopier returns a copier that goes on where the last one for this rank ended.
func newCopier(dir pod.Dir, rank int32) *copier {
	c := &copier{output: dir.Append(rank), latestFile: dir.Path(fmt.Sprint(rank, ".time"))}
	if text, err := os.ReadFile(c.latestFile); err == nil {
		_ = c.latest.UnmarshalText(text) // Without the timestamp, some lines are repeated.
	}
	return c
}

// copy skips the lines at the start of a stream that were copied before, and writes all the others without their
// timestamps. What a full disk does not take is dropped.
func (c *copier) copy(stream io.Reader) error {
	in := bufio.NewReader(stream)
	out := bufio.NewWriter(c.output)
	skipping := true
	atLineStart := true
	for {
		// A chunk is a line, or a part of one that is longer than the buffer.
		chunk, err := in.ReadSlice('\n')
		lineGoesOn := errors.Is(err, bufio.ErrBufferFull)
		ended := errors.Is(err, io.EOF)
		broken := err != nil && !lineGoesOn && !ended

		if atLineStart && broken {
			chunk = nil // The next stream has all of this line.
		} else if atLineStart {
			var isNew bool
			chunk, isNew = c.takeTimestamp(chunk)
			if isNew {
				skipping = false
			}
		}
		atLineStart = !lineGoesOn

		if !skipping {
			_, _ = out.Write(chunk)
			if in.Buffered() == 0 { // The next read may block.
				_ = out.Flush()
				_ = os.WriteFile(c.latestFile, []byte(c.latest.Format(time.RFC3339Nano)), 0o600)
			}
		}
		if ended {
			return nil
		}
		if broken {
			return err
		}
	}
}

// takeTimestamp returns a line without its timestamp, if it has one. A timestamp that is later than all before it is
// recorded, and makes the line new.
func (c *copier) takeTimestamp(line []byte) (text []byte, isNew bool) {
	head, text, _ := bytes.Cut(line, []byte(" "))
	timestamp, err := time.Parse(time.RFC3339Nano, string(head))
	if err != nil {
		return line, false
	}
	if !timestamp.After(c.latest) {
		return text, false
	}
	c.latest = timestamp
	return text, true
}
