package process

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const steadyClock = unix.CLOCK_BOOTTIME

// podAttributes gives a pod its own process group, and has it die with its supervisor.
func podAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// setLockLimit sets this process's soft limit on file locks, for its children to inherit. The hard limit stays, so that
// a script that raises the soft one still works. Under a lower hard limit it does nothing.
func setLockLimit(soft uint64) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return
	}
	limit.Cur = soft
	_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) // If this fails, the pods still have the mark's other form.
}
