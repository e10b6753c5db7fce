package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/muster-sched/muster/proto/busv1"
)

// mark is the variable that every process of a piece inherits. Unlike a stored process id, it never names a stranger,
// and it finds children that have left their pod's process group.
func mark(piece *busv1.Piece) string {
	return fmt.Sprintf("MUSTER_PIECE=%s/%d/%d/%s", piece.GetFederation(), piece.GetJob(), piece.GetAttempt(), piece.GetCluster())
}

// marked returns the piece's live processes. Only Linux shows them.
func marked(piece *busv1.Piece) (pids []int) {
	want := []byte("\x00" + mark(piece) + "\x00")
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if env, _ := os.ReadFile("/proc/" + entry.Name() + "/environ"); bytes.Contains(append([]byte{0}, env...), want) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// sweep kills what is left of a piece, and returns when that is gone.
func sweep(piece *busv1.Piece) {
	for pids := marked(piece); len(pids) > 0; pids = marked(piece) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone by itself
		}
		time.Sleep(10 * time.Millisecond)
	}
}
