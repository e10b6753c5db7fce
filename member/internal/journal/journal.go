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
	// selfBucket describes the agent, under the keys below. The bucket's sequence counts the agent's runs.
	selfBucket = []byte("self")
	// piecesBucket maps a job's number to a busv1.JournalEntry.
	piecesBucket = []byte("pieces")
)

// The keys of selfBucket. The origin is a busv1.Origin, and the other values are text.
var (
	formatKey  = []byte("format")
	clusterKey = []byte("cluster")
	idKey      = []byte("id")
	originKey  = []byte("origin")
)

// ErrInUse means that another agent has the directory.
var ErrInUse = errors.New("is in use")

// Journal is open for one run of an agent. While it is open, no other agent can use its directory.
type Journal struct{ db *bbolt.DB }

// Open begins a run, and returns what earlier runs left.
func Open(dir, cluster string) (*Journal, protocol.AgentConfig, error) {
	var start protocol.AgentConfig
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, start, err
	}
	j := new(Journal)
	err := bolt.Guard(func() error {
		return j.open(filepath.Join(dir, "journal.db"), cluster, &start)
	})
	if err != nil {
		return nil, start, explainOpenError(err, dir, cluster)
	}
	return j, start, nil
}

func (j *Journal) open(path, cluster string, start *protocol.AgentConfig) error {
	db, err := bbolt.Open(path, 0o600, bolt.Options())
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error { return beginRun(tx, cluster, start) })
	if err != nil {
		return errors.Join(err, db.Close())
	}
	j.db = db
	return nil
}

// explainOpenError adds the directory and the way out to an error.
func explainOpenError(err error, dir, cluster string) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("data directory %s %w; stop the agent that has it, or choose another", dir, ErrInUse)
	}
	if errors.Is(err, bolt.ErrDamaged) {
		err = fmt.Errorf("it %w; end this cluster's pods, run `muster delete cluster %s --force`, and empty the directory",
			err, cluster)
	}
	return fmt.Errorf("cannot open the journal in %s: %w", dir, err)
}

// beginRun counts a new run, and reads the journal into start. It fills in a journal that is empty.
func beginRun(tx *bbolt.Tx, cluster string, start *protocol.AgentConfig) error {
	if tx.Bucket(selfBucket) == nil {
		if err := createBuckets(tx, cluster); err != nil {
			return err
		}
	}
	self := tx.Bucket(selfBucket)
	if err := checkSelf(self, cluster); err != nil {
		return err
	}
	run, err := self.NextSequence()
	if err != nil {
		return err
	}
	start.Self = &logv1.Agent{Id: string(self.Get(idKey)), Run: run}
	start.Origin = new(busv1.Origin)
	if err := proto.Unmarshal(self.Get(originKey), start.Origin); err != nil {
		return err
	}
	return tx.Bucket(piecesBucket).ForEach(func(_, data []byte) error {
		entry := new(busv1.JournalEntry)
		start.Journal = append(start.Journal, entry)
		return proto.Unmarshal(data, entry)
	})
}

func createBuckets(tx *bbolt.Tx, cluster string) error {
	self, err := tx.CreateBucket(selfBucket)
	if err != nil {
		return err
	}
	if _, err := tx.CreateBucket(piecesBucket); err != nil {
		return err
	}
	return errors.Join(
		self.Put(formatKey, []byte(format)),
		self.Put(clusterKey, []byte(cluster)),
		self.Put(idKey, []byte(rand.Text())),
	)
}

// checkSelf refuses a journal that has another format, or belongs to another cluster.
func checkSelf(self *bbolt.Bucket, cluster string) error {
	if stored := string(self.Get(formatKey)); stored != format {
		return fmt.Errorf("it has format %s, and this version of Muster reads only format %s; "+
			"run the version that wrote it, or a later one", stored, format)
	}
	if stored := string(self.Get(clusterKey)); stored != cluster {
		return fmt.Errorf("it belongs to cluster %q; give each cluster a directory of its own", stored)
	}
	return nil
}

// Write carries out the journal's part of the effects, all or nothing, and returns when that is on disk.
func (j *Journal) Write(effects protocol.Effects) error {
	if effects.Pin == nil && len(effects.Save) == 0 && len(effects.Forget) == 0 {
		return nil
	}
	return j.db.Update(func(tx *bbolt.Tx) error { return writeEffects(tx, effects) })
}

func writeEffects(tx *bbolt.Tx, effects protocol.Effects) error {
	if effects.Pin != nil {
		if err := put(tx.Bucket(selfBucket), originKey, effects.Pin); err != nil {
			return err
		}
	}
	pieces := tx.Bucket(piecesBucket)
	for _, entry := range effects.Save {
		if err := put(pieces, jobKey(entry.GetPiece().GetJob()), entry); err != nil {
			return err
		}
	}
	for _, job := range effects.Forget {
		if err := pieces.Delete(jobKey(job)); err != nil {
			return err
		}
	}
	return nil
}

func put(bucket *bbolt.Bucket, key []byte, message proto.Message) error {
	data, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return bucket.Put(key, data)
}

func jobKey(job uint64) []byte { return binary.BigEndian.AppendUint64(nil, job) }

// Close frees the directory.
func (j *Journal) Close() error { return j.db.Close() }
