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

// Dir holds a piece, a directory of output for each of its ranks, and what else a backend keeps.
type Dir string

const pieceFile = "piece"

func (s Store) job(job uint64) string { return filepath.Join(string(s), strconv.FormatUint(job, 10)) }

// Of returns the Dir of an attempt.
func (s Store) Of(job uint64, attempt int32) Dir {
	return Dir(filepath.Join(s.job(job), strconv.Itoa(int(attempt))))
}

// Kept returns the jobs that have a directory.
func (s Store) Kept() ([]uint64, error) { return numbered(string(s)) }

// Remains returns the latest attempt of each of those. One whose piece was never written was never started.
func (s Store) Remains() (remains []*busv1.Remains, err error) {
	jobs, err := s.Kept()
	for _, job := range jobs {
		attempts, err := numbered(s.job(job))
		if err != nil {
			return nil, err
		}
		for _, attempt := range slices.Backward(attempts) {
			if piece, err := s.Of(job, int32(attempt)).Piece(); err == nil {
				remains = append(remains, &busv1.Remains{Job: job, Attempt: piece.GetAttempt(), JobName: piece.GetJobName()})
				break
			}
		}
	}
	return remains, err
}

// Prune removes a job's directory.
func (s Store) Prune(job uint64) error { return os.RemoveAll(s.job(job)) }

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

// Create empties the directory first, since after a restore from a backup an attempt's number may come a second time.
func (d Dir) Create(piece *busv1.Piece) error {
	return errors.Join(os.RemoveAll(string(d)), os.MkdirAll(string(d), 0o700), d.Write(pieceFile, piece))
}

// Piece returns what Create was given.
func (d Dir) Piece() (*busv1.Piece, error) {
	piece := new(busv1.Piece)
	return piece, d.Read(pieceFile, piece)
}

// Path returns that of a file in the directory.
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
