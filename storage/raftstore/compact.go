package raftstore

import (
	"sync/atomic"
	"time"
)

// A snapshot is due when the entries after the last one hold this much, and this part of what that holds. So writing them
// costs a large state no more of its time than a small one, and a restart reads its log about as fast as its snapshot.
// Package raft would count entries, which differ in size by five orders of magnitude.
const (
	leastBacklog   = 32 << 20
	partOfSnapshot = 8
	// To read and apply the smallest entry costs about as much as this does in a large one.
	leastEntryBytes = 1 << 10
)

// A backlog measures the entries that no snapshot has.
type backlog struct{ atomic.Int64 }

func (b *backlog) add(entry []byte) { b.Add(int64(max(len(entry), leastEntryBytes))) }

// compact takes the snapshots, until the Store ends.
func (s *Store[Result]) compact() {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-s.life.Done():
			return
		case <-ticks:
		}
		logged := s.backlog.Load()
		if logged < leastBacklog {
			continue
		}
		if last, _ := s.disk.snapshots.List(); len(last) == 0 || logged >= last[0].Size/partOfSnapshot {
			s.backlog.Store(0)
			_ = s.raft.Snapshot().Error() // Persist has logged it
		}
	}
}
