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

const (
	// A pod's output is kept in numbered files, its segments. Only the last few stay: the end is what explains a failure.
	keptSegments = 2
	segmentBytes = musterv1.MaxOutputBytes / keptSegments
	// replyBytes is the most output that one reply holds.
	replyBytes = 256 << 10
	// A segment may be removed just after it was listed, so a read is tried this often.
	maxReadTries = 10
)

func (d Dir) outputDir(rank int32) string { return d.Path(strconv.Itoa(int(rank))) }

func segmentPath(dir string, number int64) string {
	return filepath.Join(dir, strconv.FormatInt(number, 10))
}

// Writer writes one pod's output.
type Writer struct {
	dir     string
	file    *os.File // the latest segment, or nil before the first write
	written int64    // all the bytes that the pod has written, kept or not
}

// Append returns a Writer that goes on after what the pod has written so far.
func (d Dir) Append(rank int32) *Writer {
	dir := d.outputDir(rank)
	kept, _ := readOutput(dir, math.MaxInt64) // Output that cannot be read cannot be written either.
	return &Writer{dir: dir, written: kept.GetEnd()}
}

// Write appends to the output, and begins a new segment whenever one is full.
func (w *Writer) Write(data []byte) (int, error) {
	total := 0
	for total < len(data) {
		usedOfSegment := w.written % segmentBytes
		if w.file == nil || usedOfSegment == 0 {
			if err := w.openSegment(); err != nil {
				return total, err
			}
		}
		end := min(len(data), total+int(segmentBytes-usedOfSegment))
		n, err := w.file.Write(data[total:end])
		total += n
		w.written += int64(n)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// openSegment opens the segment that the next byte belongs in, and removes the segment that is then one too many.
func (w *Writer) openSegment() error {
	w.Close()
	number := w.written / segmentBytes
	makeErr := os.MkdirAll(w.dir, 0o700)
	removeErr := os.RemoveAll(segmentPath(w.dir, number-keptSegments))
	if err := errors.Join(makeErr, removeErr); err != nil {
		return err
	}
	var err error
	w.file, err = os.OpenFile(segmentPath(w.dir, number), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

// Close frees the file, if one is open.
func (w *Writer) Close() { _ = w.file.Close() }

// Output returns some of what a pod has written. It begins at the offset asked for, or at the first later byte that is
// still kept.
func (s Store) Output(request *busv1.OutputRequest) (*busv1.OutputReply, error) {
	dir := s.Of(request.GetJob(), request.GetAttempt())
	return readOutput(dir.outputDir(request.GetRank()), request.GetOffset())
}

func readOutput(dir string, offset int64) (*busv1.OutputReply, error) {
	for tries := 1; ; tries++ {
		segments, err := numberedEntries(dir)
		if len(segments) == 0 {
			return new(busv1.OutputReply), err
		}
		first, last := int64(segments[0]), int64(segments[len(segments)-1])
		reply, err := readSegments(dir, first, last, offset)
		if !errors.Is(err, fs.ErrNotExist) || tries == maxReadTries {
			return reply, err
		}
	}
}

// readSegments reads from the one segment that holds the offset, given the numbers of the first and last segments.
func readSegments(dir string, first, last, offset int64) (*busv1.OutputReply, error) {
	info, err := os.Stat(segmentPath(dir, last))
	if err != nil {
		return nil, err
	}
	reply := &busv1.OutputReply{
		Offset: max(offset, first*segmentBytes),
		End:    last*segmentBytes + info.Size(),
	}
	if reply.Offset >= reply.End {
		return reply, nil
	}
	file, err := os.Open(segmentPath(dir, reply.Offset/segmentBytes))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reply.Data, err = io.ReadAll(io.NewSectionReader(file, reply.Offset%segmentBytes, replyBytes))
	return reply, err
}
