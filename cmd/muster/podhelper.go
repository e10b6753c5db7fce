package main

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/workdir"
)

// podHelperCommand is what the init containers of a Kubernetes pod run to get its workdir.
func podHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use: "pod-helper install FILE | unpack DIR", Hidden: true, Args: takes(2, 2),
		Example: "  muster pod-helper unpack /muster/workdir",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "install":
				return installSelf(args[1])
			case "unpack":
				return unpackInput(cmd.Context(), args[1])
			}
			return usageError(cmd, notAmong(args[0], "a step", []string{"install", "unpack"}))
		},
	}
}

func unpackInput(ctx context.Context, folder string) error {
	archive, err := gzip.NewReader(os.Stdin)
	if err != nil {
		return err
	}
	if err := workdir.Unpack(ctx, archive, folder, nil); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, archive) //nolint:gosec // Only its end shows that it is whole.
	return err
}

func installSelf(path string) error {
	name, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := os.Open(name)
	if err != nil {
		return err
	}
	defer self.Close()
	installed, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(installed, self)
	return errors.Join(err, installed.Close())
}
