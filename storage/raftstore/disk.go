package raftstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/muster-sched/muster/internal/bolt"
)

// What a Store's directory holds. Package raft chooses the name of snapshotsDir.
const (
	logFile      = "raft.db"
	snapshotsDir = "snapshots"
)

// Muster's own keys in logFile, beside those of package raft.
const (
	formatKey = "muster.format"
	idKey     = "muster.id"
)

// An older snapshot than the latest would be of no use, since the entries that follow it are soon gone.
const keptSnapshots = 1

const adviceOnDamage = "; empty the directory to catch up from the other brokers, or else restore a backup"

// A disk is a Store's directory, and is Raft's store of entries and of votes. A write that fails ends the Store, where
// package raft would try for ever or panic. So does a damaged entry, which package raft would copy to the other servers.
type disk struct {
	*raftboltdb.BoltStore
	snapshots *raft.FileSnapshotStore
	dir       string
	id        string      // the server's id
	fail      func(error) // ends the Store
}

// open makes what the directory lacks, and refuses a directory that is damaged or has another format.
func (d *disk) open() error {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	if err := d.openLog(); err != nil {
		return err
	}
	storedFormat, err := d.getOrSet(formatKey, []byte{format})
	if err != nil {
		return err
	}
	if err := checkFormat(storedFormat); err != nil {
		return err
	}
	// The id is made with the directory, so that an emptied server is a new one and cannot vote twice in a term.
	id, err := d.getOrSet(idKey, []byte(strings.ToLower(rand.Text()[:12])))
	if err != nil {
		return err
	}
	d.id = string(id)
	d.snapshots, err = raft.NewFileSnapshotStoreWithLogger(d.dir, keptSnapshots, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	if err := d.checkSnapshot(); err != nil {
		return fmt.Errorf("its snapshot is damaged: %w%s", err, adviceOnDamage)
	}
	return d.checkLog()
}

func (d *disk) openLog() error {
	path := filepath.Join(d.dir, logFile)
	// bbolt would take a file that is empty or missing for a new one.
	info, err := os.Stat(path)
	emptied := err == nil && info.Size() == 0
	lost := errors.Is(err, fs.ErrNotExist) && d.hasSnapshot()
	if emptied || lost {
		return errors.New(logFile + " is empty or missing" + adviceOnDamage)
	}
	d.BoltStore, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: bolt.Options()})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errors.New("it is in use; stop the broker that has it, or choose another")
	}
	return err
}

// getOrSet returns a key's value. A key that has none is first given the initial value.
func (d *disk) getOrSet(key string, initial []byte) ([]byte, error) {
	value, err := d.Get([]byte(key))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return initial, d.BoltStore.Set([]byte(key), initial)
	}
	return value, err
}

// checkSnapshot finds the damage that package raft would pass over, or panic at.
func (d *disk) checkSnapshot() error {
	readable, err := d.snapshots.List()
	if err != nil {
		return err
	}
	if len(readable) > 0 {
		_, data, err := d.snapshots.Open(readable[0].ID) // Open compares the checksum.
		if err != nil {
			return err
		}
		return data.Close()
	}
	first, err := d.FirstIndex()
	logWasCompacted := first > 1
	if logWasCompacted || d.hasSnapshot() {
		return errors.New("it is missing, or its meta.json cannot be read")
	}
	return err
}

// hasSnapshot reports whether a snapshot was written to its end, whether or not it can be read now.
func (d *disk) hasSnapshot() bool {
	entries, _ := os.ReadDir(filepath.Join(d.dir, snapshotsDir))
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.IsDir() && filepath.Ext(entry.Name()) != ".tmp"
	})
}

// checkLog reads every entry, to keep a server with a damaged one out of elections.
func (d *disk) checkLog() error {
	first, err := d.FirstIndex()
	if err != nil {
		return err
	}
	last, err := d.LastIndex()
	if err != nil {
		return err
	}
	for index := last; index >= max(first, 1); index-- {
		err := d.GetLog(index, new(raft.Log))
		// A missing entry is no damage, since a snapshot from the leader may have left a gap.
		if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
			return err
		}
	}
	return nil
}

// GetLog ends the Store if the entry is damaged.
func (d *disk) GetLog(index uint64, entry *raft.Log) error {
	err := d.readEntry(index, entry)
	if err == nil || errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	err = fmt.Errorf("cannot read entry %d of the log: %w", index, err)
	d.fail(err)
	return err
}

func (d *disk) readEntry(index uint64, entry *raft.Log) error {
	err := d.BoltStore.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if err != nil || entry.Index != index {
		return errDamaged
	}
	return checkEntry(entry)
}

// StoreLogs refuses entries that arrive damaged. That is no fault of this server's, so the Store carries on.
func (d *disk) StoreLogs(entries []*raft.Log) error {
	for _, entry := range entries {
		if err := checkEntry(entry); err != nil {
			return err
		}
		entry.Extensions = recordChecksum(entry)
	}
	return d.failOnError(d.BoltStore.StoreLogs(entries))
}

func (d *disk) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

func (d *disk) Set(key, value []byte) error { return d.failOnError(d.BoltStore.Set(key, value)) }

// SetUint64 does not return if it fails. Its caller must not act in a term that is not on disk, and would panic.
func (d *disk) SetUint64(key []byte, value uint64) error {
	err := d.failOnError(d.BoltStore.SetUint64(key, value))
	if err != nil {
		runtime.Goexit()
	}
	return nil
}

// failOnError is given the result of a write, and returns it. It ends the Store if the write has failed.
func (d *disk) failOnError(err error) error {
	if err != nil {
		d.fail(fmt.Errorf("cannot write to the log in %s: %w; "+
			"nothing that was acknowledged is lost, so make room or mend the disk and start again", d.dir, err))
	}
	return err
}
