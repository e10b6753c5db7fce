// Package record is the format of the file in which witness pods record their lives.
//
// All pods append to one file, so the order of its lines is the order in time, and no clocks need to agree. Each line
// is a sign of life: a pod's first is its start, and its last is its end, even if it was killed.
package record

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// FileVariable names the environment variable that tells a witness the path of the file.
const FileVariable = "WITNESS_RECORDS"

// A Pod says who has written a line, and where it ran.
type Pod struct {
	Job, JobID          string
	Attempt, Rank, Size int32
	Cluster, Node       string
	// Process is drawn at random, so that a rank which was started twice shows as two pods.
	Process uint64
}

// A Line is one sign of life.
type Line struct {
	Pod
	// Completed marks the last line of a pod that has run to its end without being told to stop.
	Completed bool `json:",omitempty"`
}

// Append adds a line in a single write, which keeps it whole in a file that was opened for appending.
func Append(file io.Writer, line Line) error {
	data, err := json.Marshal(line)
	if err != nil {
		return err
	}
	_, err = file.Write(append(data, '\n'))
	return err
}

// Parse returns the lines of a file. It leaves out a last one that is still being written.
func Parse(text string) ([]Line, error) {
	var lines []Line
	for encoded := range strings.Lines(text) {
		if !strings.HasSuffix(encoded, "\n") {
			break
		}
		var line Line
		if err := json.Unmarshal([]byte(encoded), &line); err != nil {
			return nil, fmt.Errorf("line %d of the records, %q: %w", len(lines)+1, encoded, err)
		}
		lines = append(lines, line)
	}
	return lines, nil
}
