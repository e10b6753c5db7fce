// Package archives keeps the archives of workdirs on a broker's disk, in step with the state.
//
// The log says only which archives there are. The leader has most of the brokers store one before it logs it. Each broker then copies
// what it lacks from the others, and removes what the state no longer has.
package archives

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/internal/turns"
	"github.com/muster-sched/muster/internal/workdir"
)

// folderName is that of the archives' folder in a broker's directory.
const folderName = "workdirs"

// Config is what a Store works with.
type Config struct {
	// Dir is the broker's.
	Dir     string
	Replica *replica.Replica
	// Link and Token let it call the other brokers.
	Link  route.Link
	Token string
	Log   *slog.Logger
}

// Store is one broker's archives.
type Store struct {
	cfg     Config
	folder  folder
	client  *http.Client
	copying turns.ByKey

	mu    sync.Mutex
	files map[string]*file // by id
	lost  map[string]bool  // those that no broker has
	// backups counts those under way. No archive is removed meanwhile.
	backups int
}

// A file is an archive on disk.
type file struct {
	// stored is the file's time, by the leader's clock. The command that logs the archive has no earlier one.
	stored time.Time
	// wasLogged is true once the state has shown that command. Until then the state may merely be behind.
	wasLogged bool
}

// Open removes the drafts that an earlier run has left.
func Open(cfg Config) (*Store, error) {
	s := &Store{cfg: cfg, folder: folderIn(cfg.Dir), client: newClient(cfg.Link), files: map[string]*file{}, lost: map[string]bool{}}
	if err := os.MkdirAll(string(s.folder), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(s.folder))
	for _, entry := range entries {
		id := workdir.IDOfFile(entry.Name())
		if info, infoErr := entry.Info(); infoErr == nil && workdir.IsID(id) {
			s.files[id] = &file{stored: info.ModTime()}
		} else {
			err = errors.Join(err, os.RemoveAll(s.folder.path(id)))
		}
	}
	return s, err
}

// Read opens an archive. It first copies it from another broker if this one lacks it.
func (s *Store) Read(ctx context.Context, id string) (*os.File, error) {
	if archive, err := os.Open(s.folder.path(id)); err == nil {
		return archive, nil
	}
	if err := s.copyFromPeers(ctx, id); err != nil {
		return nil, err
	}
	return os.Open(s.folder.path(id))
}

// NewDraft begins an archive. Its caller must Discard it, also after Add.
func (s *Store) NewDraft(id string) (*Draft, error) { return s.folder.newDraft(id) }

// Add makes a whole draft an archive, as of a time on the leader's clock, and returns when that is on disk.
func (s *Store) Add(draft *Draft, stored time.Time) error {
	if err := draft.seal(stored); err != nil {
		return err
	}
	s.mu.Lock()
	err := os.Rename(draft.file.Name(), s.folder.path(draft.id))
	if err == nil {
		s.files[draft.id] = &file{stored: stored}
	}
	s.mu.Unlock()
	return errors.Join(err, s.folder.sync())
}

// A folder holds each archive under its hash, and drafts under other names.
type folder string

func folderIn(dir string) folder { return folder(filepath.Join(dir, folderName)) }

func (f folder) path(id string) string { return filepath.Join(string(f), workdir.FileName(id)) }

func (f folder) sync() error {
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f folder) newDraft(id string) (*Draft, error) {
	file, err := os.CreateTemp(string(f), "draft-")
	if err != nil {
		return nil, err
	}
	return &Draft{id: id, file: file, sum: sha256.New()}, nil
}

// Draft is an archive that is being written.
type Draft struct {
	id   string
	file *os.File
	sum  hash.Hash
	size int64
}

func (d *Draft) Write(data []byte) (int, error) {
	n, err := d.file.Write(data)
	d.sum.Write(data[:n])
	d.size += int64(n)
	return n, err
}

// Size returns how many bytes it has so far.
func (d *Draft) Size() int64 { return d.size }

// Check refuses a draft that is not the archive of its id, or that is no fit workdir.
func (d *Draft) Check(mostBytes int64) error {
	if err := d.checkID(); err != nil {
		return err
	}
	return workdir.Check(io.NewSectionReader(d.file, 0, d.size), min(mostBytes, d.size))
}

func (d *Draft) checkID() error {
	if id := workdir.ID(d.sum); id != d.id {
		return fmt.Errorf("its bytes have the id %s, and not %s", id, d.id)
	}
	return nil
}

func (d *Draft) seal(stored time.Time) error {
	if err := d.checkID(); err != nil {
		return err
	}
	return errors.Join(os.Chtimes(d.file.Name(), stored, stored), d.file.Sync())
}

// Discard removes the draft, unless it has become an archive.
func (d *Draft) Discard() {
	_ = d.file.Close()
	_ = os.Remove(d.file.Name()) // If it is still there, the next Open removes it.
}
