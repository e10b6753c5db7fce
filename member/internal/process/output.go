package process

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A pod's output is kept in numbered segments, of which only the last two stay: the end is what explains a failure.
const (
	segmentBytes = musterv1.MaxOutputBytes / 2
	replyBytes   = 256 << 10
)

func (d pieceDir) output(rank int32) string { return d.path(strconv.Itoa(int(rank))) }

func segment(dir string, n int64) string { return filepath.Join(dir, strconv.FormatInt(n, 10)) }

// An output writes one pod's segments.
type output struct {
	dir     string
	file    *os.File
	written int64
}

// copy reads to the end even if the disk is full, so that the pod is never held up.
func (o *output) copy(r io.ReadCloser) {
	defer r.Close()
	if _, err := io.Copy(o, r); err != nil {
		_, _ = io.Copy(io.Discard, r)
	}
}

func (o *output) Write(data []byte) (total int, err error) {
	for total < len(data) && err == nil {
		if o.written%segmentBytes == 0 {
			if err := o.rotate(); err != nil {
				return total, err
			}
		}
		var n int
		n, err = o.file.Write(data[total:min(len(data), total+int(segmentBytes-o.written%segmentBytes))])
		total, o.written = total+n, o.written+int64(n)
	}
	return total, err
}

func (o *output) rotate() (err error) {
	n := o.written / segmentBytes
	if n == 0 {
		err = os.MkdirAll(o.dir, 0o700)
	} else {
		err = errors.Join(o.file.Close(), os.RemoveAll(segment(o.dir, n-2)))
	}
	if err == nil {
		o.file, err = os.OpenFile(segment(o.dir, n), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	return err
}

// Output returns some of what a pod has written, from the offset asked for or the first after it that is still kept.
func (b *Backend) Output(request *busv1.OutputRequest) (*busv1.OutputReply, error) {
	dir := b.dir(request.GetJob(), request.GetAttempt()).output(request.GetRank())
	for tries := 1; ; tries++ {
		segments, err := numbered(dir)
		if len(segments) == 0 {
			return new(busv1.OutputReply), err
		}
		reply, err := readSegments(dir, int64(segments[0]), int64(segments[len(segments)-1]), request.GetOffset())
		if !errors.Is(err, fs.ErrNotExist) || tries == 10 { // a segment may be removed just after it was listed
			return reply, err
		}
	}
}

func readSegments(dir string, first, last, offset int64) (*busv1.OutputReply, error) {
	info, err := os.Stat(segment(dir, last))
	if err != nil {
		return nil, err
	}
	reply := &busv1.OutputReply{Offset: max(offset, first*segmentBytes), End: last*segmentBytes + info.Size()}
	if reply.Offset >= reply.End {
		return reply, nil
	}
	file, err := os.Open(segment(dir, reply.Offset/segmentBytes))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reply.Data, err = io.ReadAll(io.NewSectionReader(file, reply.Offset%segmentBytes, replyBytes))
	return reply, err
}

// numbered returns, in order, the numbers that name entries of a directory. One that is not there has none.
func numbered(dir string) (numbers []uint64, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if n, err := strconv.ParseUint(entry.Name(), 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Kept returns the jobs that have a directory.
func (b *Backend) Kept() ([]uint64, error) { return numbered(b.Dir) }

// Remains returns the latest attempt of each of those. One whose piece was never written was never started.
func (b *Backend) Remains() (remains []*busv1.Remains, err error) {
	jobs, err := b.Kept()
	for _, job := range jobs {
		attempts, err := numbered(b.jobDir(job))
		if err != nil {
			return nil, err
		}
		for _, attempt := range slices.Backward(attempts) {
			if piece, err := b.dir(job, int32(attempt)).piece(); err == nil {
				remains = append(remains, &busv1.Remains{Job: job, Attempt: piece.GetAttempt(), JobName: piece.GetJobName()})
				break
			}
		}
	}
	return remains, err
}

// Prune removes a job's directory.
func (b *Backend) Prune(job uint64) error { return os.RemoveAll(b.jobDir(job)) }
