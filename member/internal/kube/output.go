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
	"github.com/muster-sched/muster/proto/logv1"
)

const (
	// Once its pods have stopped, a piece waits this long for the rest of their output.
	lastOutputTimeout = 20 * time.Second
	// The log of a pod that has stopped is asked for at most this often.
	lastOutputTries = 6
	// A stream that the kubelet has ended counts as the whole log if the pod is seen to have stopped within this time.
	stopNoticeDelay = 10 * time.Second
)

// gapMark stands in a pod's output where some of it may be missing.
const gapMark = "[muster: some output may be missing here, since the node no longer had it]\n"

// errNoLog is for a stream that has the kubelet's own words. It sends those in place of a log, under the status 200.
var errNoLog = errors.New("the kubelet cannot read the log")

func (w *worker) dir() pod.Dir { return w.backend.Of(w.piece.GetJob(), w.piece.GetAttempt()) }

// startCopiers begins to copy the output of each pod that has begun to run. Kubernetes drops a pod's log when the pod is
// evicted or deleted, so to ask for the log afterwards would be too late. The caller holds the mutex.
func (w *worker) startCopiers(ctx context.Context) {
	for _, p := range w.pods {
		if p.copied != nil || !p.hasRun() {
			continue
		}
		p.copied = make(chan struct{})
		view := p.view
		w.copiers.Go(func() {
			defer close(p.copied)
			w.followLog(ctx, p, view)
		})
	}
}

// addHint is for the outcome for which the pods must stop, which may be nil. It waits a moment for the last output of one that has failed.
func (w *worker) addHint(ctx context.Context, outcome *logv1.Outcome) {
	const patience = 500 * time.Millisecond
	for _, p := range w.pods {
		if p.Rank != outcome.GetRank() || !p.MayLackFiles(w.piece, outcome) {
			continue
		}
		select {
		case <-p.copied:
		case <-time.After(patience):
		case <-ctx.Done():
		}
		w.backend.mu.Lock() // The outcome is the pod's verdict too.
		w.dir().AddHint(p.Rank, outcome)
		w.backend.mu.Unlock()
	}
}

// followLog copies a pod's log, and marks the end as a gap if it could not get that.
func (w *worker) followLog(ctx context.Context, p *trackedPod, view *podView) {
	c := newCopier(w.dir(), p.Rank)
	defer c.output.Close()
	gotAll := w.copyUntilStopped(ctx, p, view, c)
	if nextRunGoesOn := w.backend.lifetime.Err() != nil; !gotAll && !nextRunGoesOn {
		c.markGap(c.output)
	}
}

// copyUntilStopped reads one stream after another, and reports whether it has got the end of the log. That is sure once a
// stream that began after the pod had stopped has ended, since any earlier one may have been cut short. But the log of a pod
// that was deleted or evicted goes with its containers, and then the stream that ended with them must do.
func (w *worker) copyUntilStopped(ctx context.Context, p *trackedPod, view *podView, c *copier) bool {
	var lastEnded time.Time
	for pause := shortestPause; !p.hasStopped(); pause = nextPause(pause) {
		if w.backend.api.streamLog(ctx, view, c) == nil {
			lastEnded = time.Now()
		}
		select {
		case <-p.stopped:
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
	}
	endedWithPod := time.Since(lastEnded) < stopNoticeDelay
	tries := 0
	isLastTry := func(error) bool {
		tries++
		return endedWithPod || tries == lastOutputTries
	}
	err := retry(ctx, isLastTry, func() error { return w.backend.api.streamLog(ctx, view, c) })
	return err == nil || endedWithPod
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
	recorded   time.Time // the timestamp in that file
	midLine    bool      // whether what it has written so far lacks a line's end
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
	defer c.flush(out)
	// A stream begins with the last line that was copied, or earlier, unless the log has been rotated since.
	lacksOverlap := !c.latest.IsZero()
	skipping := true
	for atLineStart := true; ; {
		// A chunk is a line, or a part of one that is longer than the buffer.
		chunk, err := in.ReadSlice('\n')
		lineGoesOn := errors.Is(err, bufio.ErrBufferFull)
		ended := errors.Is(err, io.EOF)
		broken := err != nil && !lineGoesOn && !ended
		if atLineStart && broken {
			return err // The next stream has all of this line.
		}
		if atLineStart && len(chunk) > 0 {
			timestamp, text, ok := cutTimestamp(chunk)
			if !ok {
				return fmt.Errorf("%w: %.200s", errNoLog, chunk)
			}
			if timestamp.After(c.latest) {
				if lacksOverlap {
					c.markGap(out)
				}
				c.latest, skipping = timestamp, false
			}
			chunk, lacksOverlap = text, false
		}
		atLineStart = !lineGoesOn

		if !skipping && len(chunk) > 0 {
			_, _ = out.Write(chunk)
			c.midLine = chunk[len(chunk)-1] != '\n'
		}
		if ended {
			return nil
		}
		if broken {
			return err
		}
		if in.Buffered() == 0 { // The next read may block.
			c.flush(out)
		}
	}
}

// flush writes out what is buffered, and then records how far that goes.
func (c *copier) flush(out *bufio.Writer) {
	_ = out.Flush()
	if c.latest.After(c.recorded) {
		_ = os.WriteFile(c.latestFile, []byte(c.latest.Format(time.RFC3339Nano)), 0o600)
		c.recorded = c.latest
	}
}

func (c *copier) markGap(out io.Writer) {
	if c.midLine {
		_, _ = io.WriteString(out, "\n")
	}
	_, _ = io.WriteString(out, gapMark)
	c.midLine = false
}

// cutTimestamp splits a line of a log. Every line that a container has written has a timestamp.
func cutTimestamp(line []byte) (timestamp time.Time, text []byte, ok bool) {
	head, text, _ := bytes.Cut(line, []byte(" "))
	timestamp, err := time.Parse(time.RFC3339Nano, string(head))
	return timestamp, text, err == nil
}
