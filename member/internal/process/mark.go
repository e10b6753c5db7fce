package process

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/muster-sched/muster/proto/busv1"
)

// A mark is what every process of a piece inherits, and what finds it again wherever it has gone. It follows from the
// piece alone, so an agent needs nothing of a dead supervisor's. Unlike a stored process or session id, it never names
// an unrelated process, not even after a reboot.
//
// A mark has two forms, and either is enough, since ordinary programs lose one or the other. A child subreaper would
// add nothing once the supervisor is dead, an open file is closed by most programs that start others, and a cgroup
// needs privileges.
type mark struct {
	// variable is NAME=VALUE in the environment. A process loses it by setting its title, or under env -i. It is all
	// that the pods of the first release have.
	variable string
	// lockLimit is the soft limit on file locks, which Linux has not enforced since 2.4.24. It passes through fork, exec
	// and setsid, and only a process that sets this very limit loses it.
	lockLimit uint64
}

const markVariable = "MUSTER_PIECE"

func markOf(piece *busv1.Piece) mark {
	variable := fmt.Sprintf("%s=%s/%d/%d/%s",
		markVariable, piece.GetFederation(), piece.GetJob(), piece.GetAttempt(), piece.GetCluster())
	hash := sha256.Sum256([]byte(variable))
	// The limit is above any that a person would set, and still fits the signed integer that some programs read it into.
	const lowest = 1 << 62
	return mark{variable: variable, lockLimit: lowest + binary.BigEndian.Uint64(hash[:])%lowest}
}

// isOn reports whether the process with this id has the mark.
func (m mark) isOn(pid int) bool {
	if softLockLimit(pid) == strconv.FormatUint(m.lockLimit, 10) {
		return true
	}
	environment := append([]byte{0}, readProc(pid, "environ")...)
	return bytes.Contains(environment, []byte("\x00"+m.variable+"\x00"))
}

// processes returns the live processes that have the mark, apart from the caller. It leaves out those that the caller
// may not signal, since to wait for one of those could take for ever. Only Linux shows any.
func (m mark) processes() []process {
	var found []process
	seen := map[int]bool{os.Getpid(): true}
	for range maxListings {
		// One that has ended since the census may have left a child.
		complete, all := true, freshCensus()
		for _, pid := range slices.Concat(all[strconv.FormatUint(m.lockLimit, 10)], all[m.variable]) {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			p, verdict := m.examine(pid)
			if verdict == ours {
				found = append(found, p)
			}
			if verdict == ended {
				complete = false
			}
		}
		if complete {
			break
		}
	}
	return found
}

// A verdict says what a listed process has turned out to be.
type verdict int

const (
	ours verdict = iota
	notOurs
	ended
)

// examine finds out whether the process with this id has the mark, and whether the caller may signal it.
func (m mark) examine(pid int) (process, verdict) {
	marked := m.isOn(pid)
	err := syscall.Kill(pid, 0)
	if errors.Is(err, syscall.ESRCH) {
		return process{}, ended
	}
	if err != nil || !marked {
		return process{}, notOurs
	}
	// The mark is read once more, because the id may have passed to another process before its start time was read.
	p, alive := findProcess(pid)
	if !alive || !m.isOn(pid) {
		return process{}, ended
	}
	return p, ours
}

// killAll kills the processes that have the mark, and returns when they are gone.
func (m mark) killAll() {
	for left := m.processes(); len(left) > 0; left = m.processes() {
		for _, p := range left {
			p.signal(syscall.SIGKILL)
		}
		// A dying process stops showing its environment before it lets go of its files and devices.
		for _, p := range left {
			for p.lives() {
				time.Sleep(5 * time.Millisecond)
			}
		}
	}
}
