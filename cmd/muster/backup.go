package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/broker"
	"github.com/muster-sched/muster/proto/musterv1"
)

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Write the brokers' state to a file, while they serve", Args: takes(1, 1),
		Example: `  muster backup muster.backup
  muster backup - | gzip > muster.backup.gz`,
		RunE: online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
			path := args[0]
			if path == "-" {
				return copyBackup(ctx, api, os.Stdout)
			}
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a regular file; name one, or write - for standard output", path)
			}
			// An earlier backup is replaced only by a whole one.
			file, err := renameio.NewPendingFile(path,
				renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
			if err != nil {
				return err
			}
			defer file.Cleanup() //nolint:errcheck // There is nothing more to do about it.
			if err := copyBackup(interruptible(ctx), api, file); err != nil {
				return err
			}
			return file.CloseAtomicallyReplace()
		}),
	}
}

func copyBackup(ctx context.Context, api musterv1.AdminClient, w io.Writer) error {
	var written atomic.Int64
	erase := showProgress(ctx, func(context.Context) string {
		return fmt.Sprintf("%.1f MiB written", float64(written.Load())/(1<<20))
	})
	defer erase()
	stream, err := api.Backup(ctx, new(musterv1.BackupRequest))
	if err != nil {
		return err
	}
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := w.Write(chunk.GetData()); err != nil {
			return err
		}
		written.Add(int64(len(chunk.GetData())))
	}
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore FILE --data DIR", Short: "Make a broker's data directory from a backup", Args: takes(1, 1),
		Long: "Make a data directory from a backup. `muster broker` or `muster dev` starts from it, " +
			"paused until `muster resume`.",
		Example: "  muster restore muster.backup --data /var/lib/muster",
	}
	dir := cmd.Flags().String("data", "", "the new or empty `DIR` to write")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *dir == "" {
			return usageError(cmd, errors.New("give --data"))
		}
		erase := showProgress(cmd.Context(), doing("restoring to %s", *dir))
		_, err := readFile(args[0], func(_ string, backup io.Reader) (*struct{}, error) {
			return nil, broker.Restore(backup, *dir)
		})
		erase()
		if err != nil {
			return err
		}
		fmt.Println("restored to", *dir)
		note("start a broker on it, see what has changed with `muster resume --dry-run`, and then run `muster resume`")
		return nil
	}
	return cmd
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume", Short: "End the pause that follows a restore", Args: takes(0, 0),
		Example: `  muster resume --dry-run
  muster resume`,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only list how the clusters differ from the backup")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, _ []string) error {
		response, err := api.Resume(ctx, &musterv1.ResumeRequest{DryRun: *dryRun})
		if err != nil {
			return err
		}
		for _, line := range response.GetDifferences() {
			fmt.Println(printable(line))
		}
		switch {
		case !response.GetPaused():
			fmt.Println("the federation is not paused")
		case !*dryRun:
			fmt.Println("resumed")
		case len(response.GetDifferences()) == 0:
			fmt.Println("the clusters match the backup")
		}
		return nil
	})
	return cmd
}
