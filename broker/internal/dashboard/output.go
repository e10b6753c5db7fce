package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// A job's page shows this much of the end of a pod's output.
	tailBytes = 64 << 10
	// The page waits this long for the output. Its next update goes on from where this one got to.
	tailTime = 2 * time.Second
)

// An output is the end of what one pod has written.
type output struct {
	Attempt, Rank int32
	// Offset is where Text starts.
	Offset  int64
	Text    string
	Problem string
}

// Position is a value for the parameter "from", with which an update skips what is no longer shown.
func (o output) Position() string { return fmt.Sprint(o.Attempt, "-", o.Rank, "-", o.Offset) }

func number(r *http.Request, name string) int32 {
	n, _ := strconv.ParseInt(param(r, name), 10, 32) // or 0
	return int32(n)
}

// read passes on a pod's output, until that ends.
func (d *dashboard) read(ctx context.Context, request *musterv1.LogsRequest, take func(*musterv1.LogsResponse)) error {
	stream, err := d.api.Logs(ctx, request)
	if err != nil {
		return err
	}
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		take(chunk)
	}
}

// tail returns the end of the output of the pod that a request names. By default that is the one which has failed, or else rank 0.
func (d *dashboard) tail(r *http.Request, job *musterv1.JobStatus) output {
	attempt := cmp.Or(number(r, "attempt"), job.GetAttempt())
	rank := number(r, "rank")
	for _, a := range job.GetAttempts() {
		if a.GetAttempt() == attempt && param(r, "rank") == "" {
			rank = a.GetFailedRank()
		}
	}
	kept := window{offset: offsetIn(attempt, rank, param(r, "from"))}
	request := &musterv1.LogsRequest{
		Job: job.GetId(), Attempt: &attempt, Rank: &rank,
		After: &musterv1.LogsPosition{Offsets: map[int32]int64{rank: kept.offset}},
	}
	ctx, cancel := context.WithTimeout(r.Context(), tailTime)
	defer cancel()
	err := d.read(ctx, request, kept.add)
	problem := status.Convert(err).Message()
	if status.Code(err) == codes.DeadlineExceeded {
		problem = "its cluster is slow to answer, so this may not be the end"
	}
	return output{Attempt: attempt, Rank: rank, Offset: kept.offset, Text: plain(kept.data), Problem: problem}
}

// offsetIn reads an output's Position. It returns 0 for one of another attempt or rank.
func offsetIn(attempt, rank int32, position string) int64 {
	text, isOfAttempt := strings.CutPrefix(position, fmt.Sprint(attempt, "-", rank, "-"))
	if !isOfAttempt {
		return 0
	}
	offset, _ := strconv.ParseUint(text, 10, 63) // or 0
	return int64(offset)
}

// A window keeps the last tailBytes of a pod's output, from the start of a line if one is near.
type window struct {
	offset int64 // of data
	data   []byte
}

func (w *window) add(chunk *musterv1.LogsResponse) {
	if chunk.GetDropped() > 0 {
		w.skip(len(w.data))
		w.offset += chunk.GetDropped()
	}
	w.data = append(w.data, chunk.GetData()...)
	if excess := len(w.data) - tailBytes; excess > 0 {
		restOfLine := 1 + bytes.IndexByte(w.data[excess:excess+tailBytes/2], '\n')
		w.skip(excess + restOfLine)
	}
}

func (w *window) skip(n int) {
	w.offset += int64(n)
	w.data = w.data[n:]
}

// steering matches a terminal's escape codes, and what a progress bar has written over.
var steering = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|(?m:^.*\r)`)

// plain returns about what a terminal would show.
func plain(written []byte) string {
	text := strings.ReplaceAll(strings.ToValidUTF8(string(written), "\uFFFD"), "\r\n", "\n")
	return steering.ReplaceAllString(strings.TrimSuffix(text, "\r"), "")
}

// logs sends all that is kept of one pod's output, as it was written.
func (d *dashboard) logs(w http.ResponseWriter, r *http.Request) {
	request := &musterv1.LogsRequest{Job: param(r, "job"), Rank: new(number(r, "rank"))}
	if attempt := number(r, "attempt"); attempt != 0 {
		request.Attempt = &attempt
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	begun := false
	err := d.read(r.Context(), request, func(chunk *musterv1.LogsResponse) {
		begun = true
		_, _ = w.Write(chunk.GetData()) // the visitor may have gone
	})
	if err == nil {
		return
	}
	if begun {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
	d.fail(w, r, err)
}
