package process

import "syscall"

// podAttributes gives a pod its own process group, and has it die with its supervisor.
func podAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
