package broker

import (
	"bufio"
	"io"

	"github.com/muster-sched/muster/broker/internal/archives"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
)

// Restore makes a data directory from a backup. A broker that runs on it is its federation's only one until others
// join, and starts and stops nothing until it is resumed.
func Restore(backup io.Reader, dir string) error {
	buffered := bufio.NewReaderSize(backup, 64<<10)
	return replica.Restore(buffered, dir, func(view *federation.View) error { return archives.Restore(buffered, view, dir) })
}
