package broker

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/muster-sched/muster/broker/internal/archives"
	"github.com/muster-sched/muster/broker/internal/replica"
)

// Restore makes a data directory from a backup. A broker that runs on it is its federation's only one until others
// join, and starts and stops nothing until it is resumed.
func Restore(backup io.Reader, dir string) error {
	buffered := bufio.NewReaderSize(backup, 64<<10)
	view, err := replica.Restore(buffered, dir)
	if err != nil {
		return err
	}
	if err := archives.Restore(buffered, view, dir); err != nil {
		return errors.Join(err, empty(dir))
	}
	return nil
}

// empty takes back what a restore has written to a directory that was empty.
func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
