package raftstore

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"
)

// A backup is this, the format, and the machine's own bytes in gzip, which ends with their checksum and length.
const backupMagic = "muster backup\n"

// WriteBackup writes a backup of the state that a Machine's Snapshot took.
func WriteBackup(w io.Writer, state func(io.Writer) error) error {
	if _, err := w.Write(append([]byte(backupMagic), format)); err != nil {
		return err
	}
	zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // fails only for a wrong level
	return errors.Join(state(zip), zip.Close())
}

// ReadBackup restores a machine from a backup.
func ReadBackup[Result any](r io.Reader, machine Machine[Result]) error {
	magic := make([]byte, len(backupMagic))
	if _, err := io.ReadFull(r, magic); string(magic) != backupMagic {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil
		}
		return cmp.Or(err, errors.New("it is not a backup; give a file that `muster backup` wrote"))
	}
	if err := readFormat(r); err != nil {
		return err
	}
	// The machine gets only bytes that are known to be whole.
	zip, err := gzip.NewReader(r)
	var state []byte
	if err == nil {
		state, err = io.ReadAll(zip)
	}
	if err != nil {
		return fmt.Errorf("it is damaged or cut short (%w); use another copy", err)
	}
	return machine.Restore(bytes.NewReader(state))
}

// Seed makes a directory for the only server of a new Raft cluster, which starts from the state given. The directory
// must be new or empty, and stays so if the state cannot be written.
func Seed(dir string, state func(io.Writer) error) (err error) {
	entries, _ := os.ReadDir(dir)
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() != "lost+found" }) { // which a fresh mount has
		return fmt.Errorf("%s is not empty; name a new directory, or empty this one", dir)
	}
	d := &disk{dir: filepath.Join(dir, "restoring")}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	if err := d.open(); err != nil {
		return err
	}
	defer d.Close()
	self := Server{ID: d.id}
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(self.ID), Address: self.target()}}}
	_, codec := raft.NewInmemTransport("")
	sink, err := d.snapshots.Create(raft.SnapshotVersionMax, 1, 0, alone, 1, codec)
	if err == nil {
		err = persist(sink, state)
	}
	for _, name := range []string{"snapshots", logFile} {
		if err == nil {
			err = os.Rename(filepath.Join(d.dir, name), filepath.Join(dir, name))
		}
	}
	return err
}
