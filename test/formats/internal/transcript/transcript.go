// Package transcript is the format of a recorded log: its commands, and what a release made of each.
//
// The recorder compiles this package into the release, and the tests compile it into today's code, so that both look at
// a state in the same way. It may therefore use only what every release exports.
package transcript

import (
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// Step is one command of a log, and what it led to. Messages are in protobuf's binary form, as a broker stores them.
type Step struct {
	// Command is a logv1.Command.
	Command []byte
	// Result is the logv1.Receipt that the function Result returned.
	Result []byte
	// Digest is what the function Digest returned after the command.
	Digest uint64
	// Checkpoint is set if the state was observed after the command. Changes then holds what differs from the checkpoint
	// before. The last step is always a checkpoint.
	Checkpoint bool
	Changes    []Change
}

// Change is the new value under one key of an Observation. If the key is gone, Type is empty.
type Change struct {
	Key  string
	Type string
	Data []byte
}

// Update brings an Observation from one checkpoint to the next.
func (o Observation) Update(changes []Change) error {
	for _, change := range changes {
		if change.Type == "" {
			delete(o, change.Key)
			continue
		}
		message, err := (&anypb.Any{TypeUrl: change.Type, Value: change.Data}).UnmarshalNew()
		if err != nil {
			return fmt.Errorf("%s: %w", change.Key, err)
		}
		o[change.Key] = message
	}
	return nil
}

// Encode returns the same bytes for equal messages.
func Encode(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(err) // Every message here was decoded or checked before.
	}
	return data
}

// Write stores steps in a file.
func Write(path string, steps []Step) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	zip, _ := gzip.NewWriterLevel(file, gzip.BestCompression) // It fails only for a wrong level.
	err = gob.NewEncoder(zip).Encode(steps)
	return errors.Join(err, zip.Close(), file.Close())
}

// Read returns the steps that Write stored.
func Read(files fs.FS, path string) ([]Step, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	zip, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	var steps []Step
	err = gob.NewDecoder(zip).Decode(&steps)
	return steps, err
}
