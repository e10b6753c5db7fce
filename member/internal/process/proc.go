package process

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is one of this host's, as /proc shows it. Its start time tells it from a later one that has the same id.
type process struct {
	pid     int
	started string
}

// listProcesses returns the ids of this host's processes. Without /proc there are none.
func listProcesses() []int {
	var pids []int
	entries := persistently(os.ReadDir, "/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// readProc returns a file of /proc/PID. It is empty if the process has ended, or hides the file from us.
func readProc(pid int, name string) []byte {
	return persistently(os.ReadFile, "/proc/"+strconv.Itoa(pid)+"/"+name)
}

// persistently waits out a lack of file descriptors, which must not make a process seem to be gone. It ignores any other error.
func persistently[T any](read func(path string) (T, error), path string) T {
	for {
		result, err := read(path)
		if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
			return result
		}
		time.Sleep(childPollInterval)
	}
}

// softLockLimit returns a process's soft limit on file locks, as text. Unlike prlimit, /proc tells the limit
// of any user's process.
func softLockLimit(pid int) string {
	_, rest, _ := strings.Cut(string(readProc(pid, "limits")), "\nMax file locks")
	limit, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	return limit
}

// findProcess returns the process that has this id now, and whether that still lives. A zombie does not: it holds
// nothing, and it stays for good under a parent that never collects it.
func findProcess(pid int) (p process, alive bool) {
	// The numbers are those of proc_pid_stat(5). The second field is a name in brackets, which may hold anything.
	const (
		stateField   = 3
		threadsField = 20
		startedField = 22
	)
	stat := string(readProc(pid, "stat"))
	afterName := stat[strings.LastIndex(stat, ")")+1:]
	fields := strings.Fields(afterName)
	if len(fields) <= startedField-stateField {
		return process{}, false
	}
	field := func(number int) string { return fields[number-stateField] }
	// The state is that of the first thread, which may have ended before the others.
	zombie := field(stateField) == "Z" && field(threadsField) == "1"
	return process{pid: pid, started: field(startedField)}, !zombie
}

// lives reports whether this very process still lives, and not a later one that has its id.
func (p process) lives() bool {
	now, alive := findProcess(p.pid)
	return alive && now == p
}

// signal does nothing if the process has ended.
func (p process) signal(sig syscall.Signal) {
	// Where Linux has pidfds the handle is one, so the signal goes to the process that was checked or to none.
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if p.lives() {
		_ = handle.Signal(sig) // The process may have ended since.
	}
	_ = handle.Release() // This fails only on Windows.
}
