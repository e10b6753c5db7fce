// Package journal is what an agent remembers across its runs: who it is, whom it serves, and each piece that it has
// started, until the brokers have committed the result.
package journal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/bolt"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// format is the version of an agent's whole data directory.
const format = "1"

var (
	// The sequence of this bucket counts the runs.
	selfBucket = []byte("self")
	// This one maps a job to a busv1.JournalEntry.
	piecesBucket = []byte("pieces")
)

// This key holds a busv1.Origin.
var originKey = []byte("origin")

// ErrInUse means that another agent has the directory.
var ErrInUse = errors.New("is in use")

// Journal is open for one run. While it is, no other agent can use its directory.
type Journal struct{ db *bbolt.DB }

// Open begins a run, and returns what earlier ones left.
func Open(dir, cluster string) (j *Journal, start protocol.AgentConfig, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, start, err
	}
	j = new(Journal)
	err = bolt.Guard(func() (err error) {
		if j.db, err = bbolt.Open(filepath.Join(dir, "journal.db"), 0o600, bolt.Options()); err != nil {
			return err
		}
		if err = j.db.Update(func(tx *bbolt.Tx) error { return begin(tx, cluster, &start) }); err != nil {
			return errors.Join(err, j.Close())
		}
		return nil
	})
	switch {
	case err == nil:
		return j, start, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, start, fmt.Errorf("data directory %s %w; stop the agent that has it, or choose another", dir, ErrInUse)
	case errors.Is(err, bolt.ErrDamaged):
		err = fmt.Errorf("it %w; end this cluster's pods, run `muster delete cluster %s --force`, and empty the directory", err, cluster)
	}
	return nil, start, fmt.Errorf("cannot open the journal in %s: %w", dir, err)
}

func begin(tx *bbolt.Tx, cluster string, start *protocol.AgentConfig) error {
	self := tx.Bucket(selfBucket)
	if self == nil {
		var err error
		if self, err = create(tx, cluster); err != nil {
			return err
		}
	}
	get := func(key string) string { return string(self.Get([]byte(key))) }
	switch {
	case get("format") != format:
		return fmt.Errorf("it has format %s, and this version of Muster reads only format %s; run the version that wrote it, or a later one", get("format"), format)
	case get("cluster") != cluster:
		return fmt.Errorf("it belongs to cluster %q; give each cluster a directory of its own", get("cluster"))
	}
	run, err := self.NextSequence()
	if err != nil {
		return err
	}
	start.Self, start.Origin = &logv1.Agent{Id: get("id"), Run: run}, new(busv1.Origin)
	if err := proto.Unmarshal(self.Get(originKey), start.Origin); err != nil {
		return err
	}
	return tx.Bucket(piecesBucket).ForEach(func(_, data []byte) error {
		entry := new(busv1.JournalEntry)
		start.Journal = append(start.Journal, entry)
		return proto.Unmarshal(data, entry)
	})
}

func create(tx *bbolt.Tx, cluster string) (*bbolt.Bucket, error) {
	self, err := tx.CreateBucket(selfBucket)
	if err != nil {
		return nil, err
	}
	_, err = tx.CreateBucket(piecesBucket)
	for key, value := range map[string]string{"format": format, "cluster": cluster, "id": rand.Text()} {
		err = errors.Join(err, self.Put([]byte(key), []byte(value)))
	}
	return self, err
}

// Write carries out the journal's part of the effects, and returns when that is on disk.
func (j *Journal) Write(e protocol.Effects) error {
	if e.Pin == nil && len(e.Save) == 0 && len(e.Forget) == 0 {
		return nil
	}
	return j.db.Update(func(tx *bbolt.Tx) (err error) {
		put := func(bucket *bbolt.Bucket, key []byte, m proto.Message) {
			data, failed := proto.Marshal(m)
			err = errors.Join(err, failed, bucket.Put(key, data))
		}
		if e.Pin != nil {
			put(tx.Bucket(selfBucket), originKey, e.Pin)
		}
		pieces := tx.Bucket(piecesBucket)
		for _, entry := range e.Save {
			put(pieces, key(entry.GetPiece().GetJob()), entry)
		}
		for _, job := range e.Forget {
			err = errors.Join(err, pieces.Delete(key(job)))
		}
		return err
	})
}

func key(job uint64) []byte { return binary.BigEndian.AppendUint64(nil, job) }

// Close frees the directory.
func (j *Journal) Close() error { return j.db.Close() }
