package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// checkOutput refuses a path that cannot be written, or that leads to the same file as one of those taken. The argument
// what describes those. It leaves the path as it was, so a replay that fails or is interrupted costs no earlier result.
func checkOutput(flag, path, what string, taken ...string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	existed := err == nil
	if existed && info.Mode()&fs.ModeNamedPipe != 0 {
		return nil // a pipe's reader would stop at the first close
	}
	file, openErr := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if openErr == nil {
		defer file.Close()
		if made, err := filepath.EvalSymlinks(path); err == nil && !existed {
			defer os.Remove(made)
		}
	}
	if slices.ContainsFunc(taken, func(other string) bool { return sameFile(path, other) }) {
		return fmt.Errorf("%s %s is %s; name another file", flag, path, what)
	}
	if openErr != nil {
		return fmt.Errorf("%s %s cannot be written: %w; name another file", flag, path, errors.Unwrap(openErr))
	}
	return nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func writeOutput(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
