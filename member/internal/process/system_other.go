//go:build !linux

package process

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const steadyClock = unix.CLOCK_MONOTONIC

// podAttributes gives a pod its own process group.
func podAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// setLockLimit does nothing, since only Linux has that limit.
func setLockLimit(uint64) {}
