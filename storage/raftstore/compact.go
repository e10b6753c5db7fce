package raftstore

import (
	"sync/atomic"
	"time"
)

// A snapshot is due when the backlog holds leastBacklog bytes, and is large beside the last snapshot too. So snapshots
// cost a large state no more of its time than a small one, and a restart reads its log about as fast as its snapshot.
// Package raft would count entries, which differ in size by five orders of magnitude.
const (
	leastBacklog = 32 << 20
	// The last snapshot may be up to this many times as large as the backlog.
	snapshotPerBacklog = 8
	// No entry counts for less than this, since to read and apply any entry costs about as much as so many bytes do.
	leastEntryBytes = 1 << 10
)

// A backlog measures the entries that no snapshot has.
type backlog struct{ bytes atomic.Int64 }

func (b *backlog) add(entry []byte) { b.bytes.Add(int64(max(len(entry), leastEntryBytes))) }

// compact takes a snapshot whenever one is due, until the Store ends.
func (s *Store[Result]) compact() {
	ticks := time.Tick(time.Second)
	for {
		select {
		case <-s.life.Done():
			return
		case <-ticks:
		}
		if s.snapshotIsDue() {
			s.backlog.bytes.Store(0)
			_ = s.raft.Snapshot().Error() // Persist has logged any error.
		}
	}
}

func (s *Store[Result]) snapshotIsDue() bool {
	logged := s.backlog.bytes.Load()
	if logged < leastBacklog {
		return false
	}
	snapshots, _ := s.disk.snapshots.List() // The latest comes first. A list that cannot be read counts as empty.
	return len(snapshots) == 0 || logged >= snapshots[0].Size/snapshotPerBacklog
}
