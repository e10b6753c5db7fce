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
	// Once its pods have ended, a piece waits this long for the rest of their output, and each pod asks this often.
	lastOutputTimeout = 20 * time.Second
	lastOutputTries   = 3
)

func (r *run) dir() pod.Dir { return r.Of(r.piece.GetJob(), r.piece.GetAttempt()) }

// copyOutput follows each container that has begun to run. Kubernetes drops a pod's log when the pod is evicted or
// deleted, so to ask for it afterwards would be too late.
func (r *run) copyOutput(ctx context.Context) {
	for _, m := range r.members {
		if p := m.view; !m.copying && m.hasRun() {
			m.copying = true
			r.copiers.Go(func() { r.follow(ctx, m, p) })
		}
	}
}

// follow goes on until a stream that began after the pod's end has ended too. Any other may have been cut short.
func (r *run) follow(ctx context.Context, m *member, p *podView) {
	c := &copier{out: r.dir().Append(m.Rank), mark: r.dir().Path(fmt.Sprint(m.Rank, ".time"))}
	defer c.out.Close()
	if text, err := os.ReadFile(c.mark); err == nil {
		_ = c.last.UnmarshalText(text) // without it, lines are repeated
	}
	for tries, pause := 0, shortestPause; tries < lastOutputTries && ctx.Err() == nil; pause = min(2*pause, longestPause) {
		over := m.isOver()
		request := at(r.api.Get(), pods, p).SubResource("log").Param("container", p.main).Param("follow", "true").Param("timestamps", "true")
		if !c.last.IsZero() {
			request.Param("sinceTime", c.last.UTC().Format(time.RFC3339))
		}
		stream, err := request.Stream(ctx)
		if err == nil {
			err = errors.Join(c.copy(stream), stream.Close())
		}
		switch {
		case over && err == nil:
			return
		case over:
			tries++
			sleep(ctx, shortestPause)
		default:
			select {
			case <-m.over:
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
}

// A copier writes each line of a pod's log once, however often it is sent. The mark holds the time of the last.
type copier struct {
	out  *pod.Writer
	mark string
	last time.Time
}

func (c *copier) copy(stream io.Reader) error {
	in, out := bufio.NewReader(stream), bufio.NewWriter(c.out)
	old, midLine := true, false
	for {
		line, err := in.ReadSlice('\n')
		if broken := err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull); broken && !midLine {
			line = nil // the next stream has all of it
		}
		if text, rest, _ := bytes.Cut(line, []byte(" ")); !midLine {
			if stamp, err := time.Parse(time.RFC3339Nano, string(text)); err == nil {
				if line, old = rest, old && !stamp.After(c.last); stamp.After(c.last) {
					c.last = stamp
				}
			}
		}
		// What a full disk does not take is dropped.
		if midLine = errors.Is(err, bufio.ErrBufferFull); !old {
			_, _ = out.Write(line)
		}
		if in.Buffered() == 0 && !old {
			_ = out.Flush()
			_ = os.WriteFile(c.mark, []byte(c.last.Format(time.RFC3339Nano)), 0o600)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !midLine {
			return err
		}
	}
}
