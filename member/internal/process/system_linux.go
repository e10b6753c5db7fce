package process

import (
	"errors"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const steadyClock = unix.CLOCK_BOOTTIME

// podAttributes gives a pod its own process group, and has it die with its supervisor.
func podAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// starting guards the limit on file locks, which all threads share.
var starting sync.Mutex

// startWithLockLimit starts a command with a soft limit on file locks, which this process has for that moment. The hard limit
// stays, so that a script that raises the soft one still works. Under a lower hard limit, the command has only the mark's other form.
func startWithLockLimit(cmd *exec.Cmd, soft uint64) error {
	starting.Lock()
	defer starting.Unlock()
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &own) == nil && unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: soft, Max: own.Max}) == nil {
		defer func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &own) }() // A soft limit can always be put back.
	}
	return cmd.Start()
}

// becomeSubreaper has the orphans among this process's descendants become its children, and reports whether they do.
func becomeSubreaper() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// collectOwnChildren collects those of the calling thread that have ended, and reports whether it has others.
func collectOwnChildren() (anyLive bool) {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WNOTHREAD|unix.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
	}
}
