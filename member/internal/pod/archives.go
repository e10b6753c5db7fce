package pod

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/muster-sched/muster/internal/turns"
	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/proto/busv1"
)

const (
	// The archives that were used last are kept, up to this size together and for this long.
	cachedBytes, cachedFor = 4 << 30, 24 * time.Hour
	// So many are fetched at once.
	fetchesAtOnce = 4
	// A fetch is tried again for this long, as through a change of leader.
	fetchPatience, fetchPause = time.Minute, 500 * time.Millisecond
)

// ArchiveCache is a cluster's cache of workdirs, so that it fetches each once for all the jobs and tasks that have it.
type ArchiveCache struct {
	dir      string
	fetch    Fetcher
	turns    turns.ByKey // by id
	fetching chan struct{}

	mu sync.Mutex
	// lastJob has, by id, the latest job that has used an archive.
	lastJob map[string]uint64
}

// A Fetcher writes the archive of a job that has pods in the cluster.
type Fetcher func(ctx context.Context, job uint64, w io.Writer) error

// NewArchiveCache takes over what an earlier run has left in a directory.
func NewArchiveCache(dir string, fetch Fetcher) *ArchiveCache {
	a := &ArchiveCache{dir: dir, fetch: fetch, fetching: make(chan struct{}, fetchesAtOnce), lastJob: map[string]uint64{}}
	drafts, _ := filepath.Glob(filepath.Join(dir, ".*")) // Any that it misses are trimmed as archives are.
	for _, draft := range drafts {
		_ = os.Remove(draft)
	}
	a.trim()
	return a
}

func (a *ArchiveCache) path(id string) string { return filepath.Join(a.dir, workdir.FileName(id)) }

// Open returns the archive of a piece that has a workdir. It stays readable when it leaves the cache.
//
// A fetch that has begun goes on when ctx ends. On a slow link, the job's next attempt would otherwise begin it again, and none
// would start in time.
func (a *ArchiveCache) Open(ctx context.Context, piece *busv1.Piece) (*os.File, error) {
	type result struct {
		archive *os.File
		err     error
	}
	opened := make(chan result)
	go func() {
		archive, err := a.openOrFetch(ctx, piece)
		select {
		case opened <- result{archive, err}:
		case <-ctx.Done():
			_ = archive.Close() // It may be nil.
		}
	}()
	select {
	case r := <-opened:
		return r.archive, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (a *ArchiveCache) openOrFetch(ctx context.Context, piece *busv1.Piece) (archive *os.File, err error) {
	id := piece.GetWorkdir()
	if !workdir.IsID(id) {
		return nil, fmt.Errorf("%.80q is not the id of a workdir", id)
	}
	err = a.turns.Do(ctx, id, func() (err error) {
		a.noteUse(id, piece.GetJob())
		if archive, err = os.Open(a.path(id)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		a.trim()
		if err := a.fetchPatiently(ctx, piece); err != nil {
			return fmt.Errorf("cannot fetch its workdir: %w", err)
		}
		archive, err = os.Open(a.path(id))
		return err
	})
	return archive, err
}

func (a *ArchiveCache) noteUse(id string, job uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastJob[id] = job
	_ = os.Chtimes(a.path(id), time.Now(), time.Now()) // It may not be there yet.
}

func (a *ArchiveCache) fetchPatiently(ctx context.Context, piece *busv1.Piece) error {
	var firstFailure time.Time
	for {
		err := a.fetchOnce(ctx, piece)
		if _, isOfDisk := errors.AsType[*fs.PathError](err); err == nil || isOfDisk {
			return err
		}
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		} else if time.Since(firstFailure) > fetchPatience {
			return err
		}
		select {
		case <-time.After(fetchPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *ArchiveCache) fetchOnce(ctx context.Context, piece *busv1.Piece) error {
	select {
	case a.fetching <- struct{}{}:
		defer func() { <-a.fetching }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := os.MkdirAll(a.dir, 0o700); err != nil {
		return err
	}
	draft, err := renameio.NewPendingFile(a.path(piece.GetWorkdir()), renameio.WithTempDir(a.dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // The agent's next run removes it.
	sum := sha256.New()
	if err := a.fetch(context.WithoutCancel(ctx), piece.GetJob(), io.MultiWriter(draft, sum)); err != nil {
		return err
	}
	if workdir.ID(sum) != piece.GetWorkdir() {
		return errors.New("the leader's copy is damaged")
	}
	return draft.CloseAtomicallyReplace()
}

// trim removes the archives that are too old, or too many. What it cannot remove stays until its next call.
func (a *ArchiveCache) trim() {
	entries, _ := os.ReadDir(a.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(x, y fs.FileInfo) int { return y.ModTime().Compare(x.ModTime()) })
	var total int64
	for _, file := range files {
		if total += file.Size(); total > cachedBytes || time.Since(file.ModTime()) > cachedFor {
			_ = os.Remove(filepath.Join(a.dir, file.Name()))
		}
	}
}

// Prune removes the archive that a job was the last to use, now that the brokers no longer have the job.
func (a *ArchiveCache) Prune(job uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, last := range a.lastJob {
		if last == job {
			delete(a.lastJob, id)
			_ = os.Remove(a.path(id)) // It may have been trimmed.
		}
	}
}
