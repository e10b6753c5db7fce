package broker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster-sched/muster/broker/internal/peer"
)

// This file marks a directory whose state was outvoted. Without it a service manager would start the broker again, and it
// could lead on that state until the next checkpoint.
const divergedFile = "diverged"

func divergedError(dir string) error {
	return fmt.Errorf("%w, so it halts; move %s aside and keep it for a bug report, "+
		"then start the broker on an empty directory, and it catches up from the others", peer.ErrDiverged, dir)
}

// markDiverged returns the error with which the broker halts.
func markDiverged(dir string) error {
	halt := divergedError(dir)
	return errors.Join(halt, os.WriteFile(filepath.Join(dir, divergedFile), []byte(halt.Error()+"\n"), 0o600))
}

func refuseIfDiverged(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, divergedFile)); err == nil {
		return divergedError(dir)
	}
	return nil
}
