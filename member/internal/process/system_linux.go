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
