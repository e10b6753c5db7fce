package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A scratch is the folder that has the pods' copies of workdirs, as PIECE/RANK. It is not in the agent's directory, which pods may
// not enter. It is made when it is first needed.
type scratch struct{ path string }

// newScratch removes the copies of all but the pieces of a journal. Without a path, no pod can have a workdir.
func newScratch(path string, journal []*busv1.JournalEntry) (*scratch, error) {
	if path == "" { // Abs would give the current folder, which would then be emptied.
		return new(scratch), nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	s := &scratch{path: path}
	if s.check() != nil {
		return s, nil //nolint:nilerr // There is nothing of the agent's to remove.
	}
	started := map[string]bool{}
	for _, entry := range journal {
		started[s.of(entry.GetPiece())] = entry.GetReport().GetProgress() != logv1.Progress_Gone
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if folder := filepath.Join(path, entry.Name()); !started[folder] {
			remove(folder)
		}
	}
	return s, err
}

// of returns a piece's folder, or nothing if it has no workdir.
func (s *scratch) of(piece *busv1.Piece) string {
	if piece.GetWorkdir() == "" {
		return ""
	}
	return filepath.Join(s.path, fmt.Sprintf("%d-%d-%x", piece.GetJob(), piece.GetAttempt(), uint32(piece.GetPlaced())))
}

// copyOf returns a pod's copy of the workdir, given its piece's folder. Without that, there is none.
func copyOf(pieceFolder string, p pod.Pod) string {
	if pieceFolder == "" {
		return ""
	}
	return filepath.Join(pieceFolder, strconv.Itoa(int(p.Rank)))
}

// check refuses a folder that is not the agent's. Its parent may be one where anybody can write.
func (s *scratch) check() error {
	info, err := os.Lstat(s.path)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of the agent's; remove it, or give the agent another --scratch", s.path)
	}
	return nil
}

// Pods may pass through the folders above their copies, and not list them.
const passable = 0o711

// fill gives each pod of a piece its copy.
func (s *scratch) fill(ctx context.Context, piece *busv1.Piece, archives *pod.ArchiveCache, runAs account) error {
	archive, err := archives.Open(ctx, piece)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := os.MkdirAll(s.path, passable); err != nil {
		return err
	}
	if err := s.check(); err != nil {
		return err
	}
	// Chmod is not bound by the umask.
	if err := errors.Join(os.Chmod(s.path, passable), os.Mkdir(s.of(piece), passable), os.Chmod(s.of(piece), passable)); err != nil {
		return err
	}
	for _, p := range pod.Of(piece) {
		if err := unpack(ctx, io.NewSectionReader(archive, 0, math.MaxInt64), copyOf(s.of(piece), p), runAs); err != nil {
			return fmt.Errorf("cannot unpack its workdir: %w", err)
		}
	}
	return nil
}

// unpack hands the folder to the pods' user only when it is full, so that no pod can put a link in the way.
func unpack(ctx context.Context, archive io.Reader, folder string, runAs account) error {
	user, err := parseCredential(runAs.ids)
	if err = errors.Join(err, os.Mkdir(folder, 0o700)); err != nil {
		return err
	}
	if user == nil {
		return workdir.Unpack(ctx, archive, folder, nil)
	}
	owner := &workdir.Owner{UID: int(user.Uid), GID: int(user.Gid)}
	if err := workdir.Unpack(ctx, archive, folder, owner); err != nil {
		return err
	}
	return os.Chown(folder, owner.UID, owner.GID)
}

// remove takes a piece's folder, in which pods may have made folders that cannot be written. What is left stays until the agent's next run.
func remove(folder string) {
	if os.RemoveAll(folder) == nil {
		return
	}
	if root, err := os.OpenRoot(folder); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
	}
	_ = os.RemoveAll(folder)
}

// close removes the folder if it is empty.
func (s *scratch) close() { _ = syscall.Rmdir(s.path) }
