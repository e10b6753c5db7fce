package raftstore

import (
	"cmp"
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

const (
	logFile        = "raft.db"
	adviceOnDamage = "; empty the directory to catch up from the other brokers, or else restore a backup"
)

// A disk is a Store's directory. A write that fails ends the Store, where package raft would try for ever or panic.
// So does a damaged entry, which it would copy to the other servers.
type disk struct {
	*raftboltdb.BoltStore
	snapshots *raft.FileSnapshotStore
	dir, id   string
	fail      func(error)
}

func (d *disk) open() (err error) {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	// bbolt takes a file that is empty or missing for a new one.
	if info, err := os.Stat(filepath.Join(d.dir, logFile)); err == nil && info.Size() == 0 || errors.Is(err, fs.ErrNotExist) && d.hasSnapshot() {
		return errors.New(logFile + " is empty or missing" + adviceOnDamage)
	}
	d.BoltStore, err = raftboltdb.New(raftboltdb.Options{Path: filepath.Join(d.dir, logFile), BoltOptions: bolt.Options()})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errors.New("it is in use; stop the broker that has it, or choose another")
	} else if err != nil {
		return err
	}
	stored, err := d.constant("muster.format", string(rune(format)))
	if err != nil {
		return err
	}
	if err := checkFormat([]byte(stored)); err != nil {
		return err
	}
	// The id is made with the directory, so that an emptied server is a new one and cannot vote twice in a term.
	if d.id, err = d.constant("muster.id", strings.ToLower(rand.Text()[:12])); err != nil {
		return err
	}
	// An older snapshot would be of no use: the entries that follow it are soon gone.
	if d.snapshots, err = raft.NewFileSnapshotStoreWithLogger(d.dir, 1, hclog.NewNullLogger()); err != nil {
		return err
	}
	if err := d.checkSnapshot(); err != nil {
		return fmt.Errorf("its snapshot is damaged: %w%s", err, adviceOnDamage)
	}
	return d.checkLog()
}

// constant returns the value that a key was first given.
func (d *disk) constant(key, fresh string) (string, error) {
	value, err := d.Get([]byte(key))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return fresh, d.BoltStore.Set([]byte(key), []byte(fresh))
	}
	return string(value), err
}

// checkSnapshot finds the damage that package raft would pass over, or panic at.
func (d *disk) checkSnapshot() error {
	found, err := d.snapshots.List()
	if err != nil {
		return err
	}
	if len(found) > 0 {
		_, data, err := d.snapshots.Open(found[0].ID) // this compares the checksum
		if err != nil {
			return err
		}
		return data.Close()
	}
	first, err := d.FirstIndex()
	if first > 1 || d.hasSnapshot() {
		return errors.New("it is missing, or its meta.json cannot be read")
	}
	return err
}

func (d *disk) hasSnapshot() bool {
	dirs, _ := os.ReadDir(filepath.Join(d.dir, "snapshots"))
	return slices.ContainsFunc(dirs, func(dir os.DirEntry) bool { return dir.IsDir() && filepath.Ext(dir.Name()) != ".tmp" })
}

// checkLog keeps a server with a damaged entry out of elections. A snapshot from the leader may have left a gap.
func (d *disk) checkLog() error {
	first, errFirst := d.FirstIndex()
	last, errLast := d.LastIndex()
	for index := last; index >= max(first, 1); index-- {
		if err := d.GetLog(index, new(raft.Log)); err != nil && !errors.Is(err, raft.ErrLogNotFound) {
			return err
		}
	}
	return cmp.Or(errFirst, errLast)
}

// GetLog ends the Store if the entry is damaged.
func (d *disk) GetLog(index uint64, entry *raft.Log) error {
	err := d.BoltStore.GetLog(index, entry)
	switch {
	case errors.Is(err, raft.ErrLogNotFound):
		return err
	case err != nil || entry.Index != index:
		err = errDamaged
	default:
		err = checkEntry(entry)
	}
	if err != nil {
		err = fmt.Errorf("cannot read entry %d of the log: %w", index, err)
		d.fail(err)
	}
	return err
}

func (d *disk) wrote(err error) error {
	if err != nil {
		d.fail(fmt.Errorf("cannot write to the log in %s: %w; nothing that was acknowledged is lost, so make room or mend the disk and start again", d.dir, err))
	}
	return err
}

// StoreLogs refuses entries that arrive damaged. That is no fault of this server's, so it carries on.
func (d *disk) StoreLogs(entries []*raft.Log) error {
	for _, entry := range entries {
		if err := checkEntry(entry); err != nil {
			return err
		}
		entry.Extensions = seal(entry)
	}
	return d.wrote(d.BoltStore.StoreLogs(entries))
}

func (d *disk) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }
func (d *disk) Set(key, value []byte) error    { return d.wrote(d.BoltStore.Set(key, value)) }

// SetUint64 does not return if it fails. Its caller must not act in a term that is not on disk, and would panic.
func (d *disk) SetUint64(key []byte, value uint64) error {
	if d.wrote(d.BoltStore.SetUint64(key, value)) != nil {
		runtime.Goexit()
	}
	return nil
}
