package archives

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/muster-sched/muster/federation"
)

// In a backup, the archives follow the state in the order of their ids. Each is a gzip member of its own.

// Keep has no archive removed until release is called. Call it before taking the View of a backup.
func (s *Store) Keep() (release func()) {
	count := func(change int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.backups += change
	}
	count(1)
	return func() { count(-1) }
}

// Backup writes the archives of a View.
func (s *Store) Backup(ctx context.Context, w io.Writer, view *federation.View) error {
	for id := range view.Workdirs() {
		if err := s.backUp(ctx, w, id); err != nil {
			return fmt.Errorf("workdir %s: %w", id, err)
		}
	}
	return nil
}

func (s *Store) backUp(ctx context.Context, w io.Writer, id string) error {
	archive, err := s.Read(ctx, id)
	if err != nil {
		return err
	}
	defer archive.Close()
	zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // This fails only for a wrong level.
	_, err = io.Copy(zip, archive)
	return errors.Join(err, zip.Close())
}

// Restore reads the rest of a backup, whose state had a View, into a broker's directory. If it fails, it leaves nothing there.
func Restore(backup *bufio.Reader, view *federation.View, dir string) (err error) {
	f := folderIn(dir)
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(string(f)))
		}
	}()
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	for id, stored := range view.Workdirs() {
		if err := f.restore(backup, id, stored); err != nil {
			return fmt.Errorf("cannot restore workdir %s: %w; if the backup is damaged or cut short, use another copy", id, err)
		}
	}
	if _, err := backup.ReadByte(); !errors.Is(err, io.EOF) {
		return errors.New("cannot read the backup: it is damaged, since it goes on after its end; use another copy")
	}
	return f.sync()
}

func (f folder) restore(backup *bufio.Reader, id string, stored time.Time) error {
	zip, err := gzip.NewReader(backup)
	if err != nil {
		return err
	}
	zip.Multistream(false)
	draft, err := f.newDraft(id)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := io.Copy(draft, zip); err != nil { //nolint:gosec // The admin's own backup may be as large as it is.
		return err
	}
	if err := draft.seal(stored); err != nil {
		return err
	}
	return os.Rename(draft.file.Name(), f.path(id))
}
