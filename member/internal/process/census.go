package process

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// A census has the ids of this host's processes under each form of a mark that they may have: their soft limit on file locks, and
// their variable MUSTER_PIECE with its name.
type census map[string][]int

// censuses lets the pieces that look for their processes at the same time share one look at the host's. Without that, to stop
// a thousand pods would take a million looks.
var censuses struct {
	begun atomic.Uint64

	mu     sync.Mutex
	number uint64 // of the latest
	latest census
}

// freshCensus returns one that was begun after the call.
func freshCensus() census {
	begunBefore := censuses.begun.Load()
	censuses.mu.Lock()
	defer censuses.mu.Unlock()
	if censuses.number <= begunBefore {
		censuses.number = censuses.begun.Add(1)
		censuses.latest = takeCensus()
	}
	return censuses.latest
}

// maxListings bounds a search, which could otherwise go on for ever on a host where short processes keep coming.
const maxListings = 100

func takeCensus() census {
	all, seen := census{}, map[int]bool{}
	for range maxListings {
		// A process that ends while we look may have left a child that came too late for the listing, as a daemon does.
		isComplete := true
		for _, pid := range listProcesses() {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			all.add(pid)
			if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
				isComplete = false
			}
		}
		if isComplete {
			break
		}
	}
	return all
}

func (c census) add(pid int) {
	limit := softLockLimit(pid)
	c[limit] = append(c[limit], pid)
	for variable := range strings.SplitSeq(string(readProc(pid, "environ")), "\x00") {
		if strings.HasPrefix(variable, markVariable+"=") {
			c[variable] = append(c[variable], pid)
		}
	}
}
