//go:build !linux

package process

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const steadyClock = unix.CLOCK_MONOTONIC

// podAttributes gives a pod its own process group.
func podAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// startWithLockLimit only starts the command, since only Linux has that limit.
func startWithLockLimit(cmd *exec.Cmd, _ uint64) error { return cmd.Start() }

// Only Linux lets a process adopt orphans.
func becomeSubreaper() bool    { return false }
func collectOwnChildren() bool { return false }
