//go:build !linux

package process

import "syscall"

// podAttributes gives a pod its own process group.
func podAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
