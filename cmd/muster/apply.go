package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/musterv1"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "apply -f FILE", Short: "Create or update jobs, queues, clusters and reservations", Args: takes(0, 0)}
	paths := cmd.Flags().StringArrayP("file", "f", nil, "the YAML or JSON `FILE`, or - for standard input")
	rerun := cmd.Flags().Bool("rerun", false, "replace finished jobs and ended reservations of the same name")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, _ []string) error {
		if len(*paths) != 1 {
			return errors.New("give one file, as in muster apply -f FILE")
		}
		file, err := readFile((*paths)[0], document.Read)
		if err != nil {
			return err
		}
		response, err := api.Apply(ctx, &musterv1.ApplyRequest{Documents: file.Documents, Rerun: *rerun})
		if err != nil {
			return file.Locate(err)
		}
		out := bufio.NewWriter(os.Stdout)
		for i, applied := range response.GetApplied() {
			kind := file.Documents[i].KindName()
			fmt.Fprintln(out, kind, applied.GetName(), strings.ToLower(applied.GetChange().String())+when(applied.GetSlot() != "", ": "+applied.GetSlot()))
			for _, warning := range append(file.Warnings[i], applied.GetWarning()) {
				if warning != "" {
					note("warning: %s %s: %s", kind, applied.GetName(), warning)
				}
			}
		}
		return out.Flush()
	})
	return cmd
}

// readFile takes - for standard input.
func readFile[T any](path string, read func(name string, r io.Reader) (*T, error)) (*T, error) {
	if path == "-" {
		return read("stdin", os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return read(path, file)
}
