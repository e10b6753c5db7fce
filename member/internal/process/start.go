package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A startError says why a program that is there cannot be run. The system's own words mislead: for a script with Windows' line ends they
// are "no such file or directory".
type startError struct {
	program, why string
	cause        error
}

func (e startError) Error() string { return e.program + " " + e.why }
func (e startError) Unwrap() error { return e.cause }

// startCommand is cmd.Start for a process that has a mark, with errors that name their cause.
func startCommand(cmd *exec.Cmd, m mark) error {
	file := cmd.Path
	if !filepath.IsAbs(file) {
		file = filepath.Join(cmd.Dir, file)
	}
	// A start that hangs on a dead file system would hold up all the supervisor's pieces. To read the files first holds up only this one.
	shebang := shebangOf(file)
	if words := strings.Fields(shebang); len(words) > 0 {
		shebangOf(words[0])
	}
	info, statErr := os.Stat(file)
	err := startWithLockLimit(cmd, m.lockLimit)
	if err == nil {
		return nil
	}
	if statErr != nil || !info.Mode().IsRegular() {
		return err
	}
	failure := startError{program: cmd.Path, cause: err}
	switch {
	case errors.Is(err, exec.ErrNotFound) && cmd.Dir != "":
		failure.why = fmt.Sprintf("is not in $PATH; write ./%s for the one in the pod's folder", cmd.Path)
	case errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(shebang, "\r"):
		failure.why = "has Windows' line ends (CRLF), which spoil its #! line; convert it with dos2unix"
	case errors.Is(err, fs.ErrNotExist):
		failure.why = "is there, but the interpreter or loader that it names is not; check its #! line, if it is a script"
	case errors.Is(err, fs.ErrPermission) && info.Mode()&0o111 == 0:
		failure.why = "has no run bit; set that with chmod +x, or put its interpreter before it"
	case errors.Is(err, syscall.ENOEXEC):
		failure.why = "has no #! line, and is no program for this machine; begin a script with a line such as #!/bin/sh"
	default:
		return err
	}
	return failure
}

// shebangOf returns what follows the #! in a script's first line. For any other file it returns nothing.
func shebangOf(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0) // A pod may have put a pipe in its place.
	if err != nil {
		return ""
	}
	defer syscall.Close(fd)
	start := make([]byte, 256) // Linux reads no more of the line.
	n, _ := syscall.Read(fd, start)
	line, _, _ := strings.Cut(string(start[:max(n, 0)]), "\n")
	if rest, isScript := strings.CutPrefix(line, "#!"); isScript {
		return rest
	}
	return ""
}
