package pod

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A pod's output is kept in numbered segments, of which only the last two stay: the end is what explains a failure.
const (
	segmentBytes = musterv1.MaxOutputBytes / 2
	replyBytes   = 256 << 10
)

func (d Dir) output(rank int32) string { return d.Path(strconv.Itoa(int(rank))) }

func segment(dir string, n int64) string { return filepath.Join(dir, strconv.FormatInt(n, 10)) }

// Writer writes one pod's segments.
type Writer struct {
	dir     string
	file    *os.File
	written int64
}

// Append returns a Writer that goes on after what the pod has written so far.
func (d Dir) Append(rank int32) *Writer {
	kept, _ := read(d.output(rank), math.MaxInt64) // if it cannot be read, it cannot be written either
	return &Writer{dir: d.output(rank), written: kept.GetEnd()}
}

func (w *Writer) Write(data []byte) (total int, err error) {
	for total < len(data) && err == nil {
		if w.file == nil || w.written%segmentBytes == 0 {
			if err := w.rotate(); err != nil {
				return total, err
			}
		}
		var n int
		n, err = w.file.Write(data[total:min(len(data), total+int(segmentBytes-w.written%segmentBytes))])
		total, w.written = total+n, w.written+int64(n)
	}
	return total, err
}

func (w *Writer) rotate() (err error) {
	w.Close()
	n := w.written / segmentBytes
	if err = errors.Join(os.MkdirAll(w.dir, 0o700), os.RemoveAll(segment(w.dir, n-2))); err == nil {
		w.file, err = os.OpenFile(segment(w.dir, n), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	return err
}

// Close frees the file, if one is open.
func (w *Writer) Close() { _ = w.file.Close() }

// Output returns some of what a pod has written, from the offset asked for or the first after it that is still kept.
func (s Store) Output(request *busv1.OutputRequest) (*busv1.OutputReply, error) {
	return read(s.Of(request.GetJob(), request.GetAttempt()).output(request.GetRank()), request.GetOffset())
}

func read(dir string, offset int64) (*busv1.OutputReply, error) {
	for tries := 1; ; tries++ {
		segments, err := numbered(dir)
		if len(segments) == 0 {
			return new(busv1.OutputReply), err
		}
		reply, err := readSegments(dir, int64(segments[0]), int64(segments[len(segments)-1]), offset)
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
