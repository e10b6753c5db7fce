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
	// A job's page shows this much of the end of a pod's output,
	tailBytes = 64 << 10
	// and waits this long for it. Its next update goes on from where that got to.
	tailTime = 2 * time.Second
)

// An output is the end of one pod's.
type output struct {
	Attempt, Rank int32
	// Offset is where Text starts.
	Offset  int64
	Text    string
	Problem string
}

// Position is a value for the parameter "from", with which an update skips what is no longer shown.
func (o output) Position() string { return fmt.Sprint(o.Attempt, "-", o.Offset) }

func number(r *http.Request, name string) int32 {
	n, _ := strconv.ParseInt(param(r, name), 10, 32) // or 0
	return int32(n)
}

// read passes on a pod's output, until that ends.
func (d *dashboard) read(ctx context.Context, request *musterv1.LogsRequest, take func(*musterv1.LogsResponse)) error {
	stream, err := d.api.Logs(ctx, request)
	for err == nil {
		var chunk *musterv1.LogsResponse
		if chunk, err = stream.Recv(); err == nil {
			take(chunk)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (d *dashboard) tail(r *http.Request, job *musterv1.JobStatus) output {
	o := output{Attempt: cmp.Or(number(r, "attempt"), job.GetAttempt()), Rank: number(r, "rank")}
	if offset, same := strings.CutPrefix(param(r, "from"), fmt.Sprint(o.Attempt, "-")); same {
		n, _ := strconv.ParseUint(offset, 10, 63) // or 0
		o.Offset = int64(n)
	}
	ctx, cancel := context.WithTimeout(r.Context(), tailTime)
	defer cancel()
	var kept []byte
	request := &musterv1.LogsRequest{Job: job.GetId(), Attempt: &o.Attempt, Rank: &o.Rank, After: &musterv1.LogsPosition{Offsets: map[int32]int64{o.Rank: o.Offset}}}
	err := d.read(ctx, request, func(chunk *musterv1.LogsResponse) {
		if chunk.GetDropped() > 0 {
			o.Offset, kept = o.Offset+int64(len(kept))+chunk.GetDropped(), nil
		}
		kept = append(kept, chunk.GetData()...)
		if excess := len(kept) - tailBytes; excess > 0 {
			excess += 1 + bytes.IndexByte(kept[excess:excess+tailBytes/2], '\n')
			o.Offset, kept = o.Offset+int64(excess), kept[excess:]
		}
	})
	if o.Text, o.Problem = plain(kept), status.Convert(err).Message(); status.Code(err) == codes.DeadlineExceeded {
		o.Problem = "its cluster is slow to answer, so this may not be the end"
	}
	return o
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
	switch err := d.read(r.Context(), request, func(chunk *musterv1.LogsResponse) {
		begun = true
		_, _ = w.Write(chunk.GetData()) // the visitor may have gone
	}); {
	case err != nil && begun:
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	case err != nil:
		d.fail(w, r, err)
	}
}
