package pod

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

// Store is a directory with a Dir, JOB/ATTEMPT, for each piece that was started.
type Store string

// Dir is a piece's directory. It holds the piece, a directory of output for each rank, and whatever else a backend keeps.
type Dir string

const pieceFile = "piece"

func (s Store) jobDir(job uint64) string {
	return filepath.Join(string(s), strconv.FormatUint(job, 10))
}

// Of returns the Dir of an attempt.
func (s Store) Of(job uint64, attempt int32) Dir {
	return Dir(filepath.Join(s.jobDir(job), strconv.Itoa(int(attempt))))
}

// Kept returns the jobs that have a directory.
func (s Store) Kept() ([]uint64, error) { return numberedEntries(string(s)) }

// Remains returns the latest started attempt of each job that has a directory.
func (s Store) Remains() ([]*busv1.Remains, error) {
	var remains []*busv1.Remains
	jobs, listErr := s.Kept() // A listing that fails may still hold some jobs.
	for _, job := range jobs {
		attempts, err := numberedEntries(s.jobDir(job))
		if err != nil {
			return nil, err
		}
		if piece := s.latestPiece(job, attempts); piece != nil {
			remains = append(remains, &busv1.Remains{Job: job, Attempt: piece.GetAttempt(), JobName: piece.GetJobName()})
		}
	}
	return remains, listErr
}

// latestPiece returns the piece of the last of a job's attempts that was started, or nil. An attempt whose piece was
// never written was never started.
func (s Store) latestPiece(job uint64, attempts []uint64) *busv1.Piece {
	for _, attempt := range slices.Backward(attempts) {
		if piece, err := s.Of(job, int32(attempt)).Piece(); err == nil {
			return piece
		}
	}
	return nil
}

// Prune removes a job's directory.
func (s Store) Prune(job uint64) error { return os.RemoveAll(s.jobDir(job)) }

// numberedEntries returns, in order, the numbers that name entries of a directory. A missing directory has none.
func numberedEntries(dir string) ([]uint64, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []uint64
	for _, entry := range entries {
		if n, err := strconv.ParseUint(entry.Name(), 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Create makes the directory and writes the piece to it. It empties the directory first, since after a restore from a
// backup an attempt's number may come a second time.
func (d Dir) Create(piece *busv1.Piece) error {
	removeErr := os.RemoveAll(string(d))
	makeErr := os.MkdirAll(string(d), 0o700)
	writeErr := d.Write(pieceFile, piece)
	return errors.Join(removeErr, makeErr, writeErr)
}

// Piece returns what Create was given.
func (d Dir) Piece() (*busv1.Piece, error) {
	piece := new(busv1.Piece)
	return piece, d.Read(pieceFile, piece)
}

// Path returns the path of a file in the directory.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Write replaces a file whole.
func (d Dir) Write(name string, m proto.Message) error {
	data, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.Path(name), data, 0o600, renameio.WithTempDir(string(d)))
}

// Read decodes what Write wrote.
func (d Dir) Read(name string, m proto.Message) error {
	data, err := os.ReadFile(d.Path(name))
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, m)
}
