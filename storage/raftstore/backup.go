package raftstore

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
)

// A backup holds backupMagic, then the format, and then the machine's own bytes in gzip, which ends with their checksum
// and length.
const backupMagic = "muster backup\n"

// WriteBackup writes a backup of the state that a Machine's Snapshot took.
func WriteBackup(w io.Writer, state func(io.Writer) error) error {
	if _, err := w.Write(append([]byte(backupMagic), format)); err != nil {
		return err
	}
	zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // This fails only for a wrong level.
	writeErr := state(zip)
	return errors.Join(writeErr, zip.Close())
}

// ReadBackup restores a machine from a backup. If r is an io.ByteReader, what follows the state is left in it.
func ReadBackup[Result any](r io.Reader, machine Machine[Result]) error {
	if err := readMagic(r); err != nil {
		return err
	}
	if err := readFormat(r); err != nil {
		return err
	}
	// The state is read to its end first, so that the machine gets only bytes that are known to be whole.
	state, err := unzip(r)
	if err != nil {
		return fmt.Errorf("it is damaged or cut short (%w); use another copy", err)
	}
	return machine.Restore(bytes.NewReader(state))
}

func readMagic(r io.Reader) error {
	magic := make([]byte, len(backupMagic))
	_, err := io.ReadFull(r, magic)
	tooShort := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if err != nil && !tooShort {
		return err
	}
	if string(magic) != backupMagic {
		return errors.New("it is not a backup; give a file that `muster backup` wrote")
	}
	return nil
}

func unzip(r io.Reader) ([]byte, error) {
	zip, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	zip.Multistream(false)
	return io.ReadAll(zip)
}

// Seed makes a directory for the only server of a new Raft cluster, which starts from the state given. The directory
// must be new or empty, and stays so if the state cannot be written.
func Seed(dir string, state func(io.Writer) error) (err error) {
	if !isEmpty(dir) {
		return fmt.Errorf("%s is not empty; name a new directory, or empty this one", dir)
	}
	// The files are written to a directory of their own, and moved into place once they are whole.
	draft := &disk{dir: filepath.Join(dir, "restoring")}
	defer func() { err = errors.Join(err, os.RemoveAll(draft.dir)) }()
	if err := draft.open(); err != nil {
		return err
	}
	defer draft.Close()
	if err := writeFirstSnapshot(draft, state); err != nil {
		return err
	}
	for _, name := range []string{snapshotsDir, logFile} {
		if err := os.Rename(filepath.Join(draft.dir, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// isEmpty reports whether a directory is missing, or holds no more than a fresh mount does.
func isEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			return false
		}
	}
	return true
}

// writeFirstSnapshot gives a new disk a snapshot of the state, in which the disk's server is the whole Raft cluster.
func writeFirstSnapshot(d *disk, state func(io.Writer) error) error {
	const (
		index = 1
		term  = 0
	)
	alone := configurationOf([]Server{{ID: d.id}})
	_, addressEncoder := raft.NewInmemTransport("") // Package raft needs a transport only to encode the address.
	sink, err := d.snapshots.Create(raft.SnapshotVersionMax, index, term, alone, index, addressEncoder)
	if err != nil {
		return err
	}
	return persist(sink, state)
}
