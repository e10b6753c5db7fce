package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/musterv1"
)

// An input is the flags that name a file of documents.
type input struct {
	paths []string
	rerun bool
	cmd   *cobra.Command
}

func inputFlags(cmd *cobra.Command) *input {
	in := &input{cmd: cmd}
	cmd.Flags().StringArrayVarP(&in.paths, "file", "f", nil, "the YAML or JSON `FILE`, or - for standard input")
	cmd.Flags().BoolVar(&in.rerun, "rerun", false, "replace finished jobs and ended reservations of the same name")
	return in
}

// A fileCall is Apply or Plan.
type fileCall[R fileResponse] = func(context.Context, *musterv1.ApplyRequest, ...grpc.CallOption) (R, error)

type fileResponse interface{ GetApplied() []*musterv1.Applied }

// send reads the file, and gives it to Apply or Plan. It prints the warnings, and locates a refusal in the file.
func send[R fileResponse](
	ctx context.Context, api musterv1.AdminClient, in *input, call fileCall[R],
) (file *document.File, response R, err error) {
	if len(in.paths) != 1 {
		return nil, response, fmt.Errorf("give one file, as in %s", synopsis(in.cmd))
	}
	file, err = readFile(in.paths[0], func(name string, r io.Reader) (*document.File, error) {
		isBeingTyped := r == os.Stdin && isTerminal(os.Stdin)
		if !isBeingTyped {
			erase := showProgress(ctx, doing("reading %s", name))
			defer erase()
		}
		return document.Read(name, r, federation.Check)
	})
	if err != nil {
		return nil, response, err
	}
	if err := fitToBrokers(ctx, api, file); err != nil {
		return nil, response, err
	}
	sender := workdirSender{api: api, base: folderOf(in.paths[0]), isPlan: in.cmd.Name() == "plan"}
	if err := sender.send(ctx, file.Documents); err != nil {
		return nil, response, file.Locate(err)
	}
	erase := showProgress(ctx, doing("the brokers are working through %d documents", len(file.Documents)))
	response, err = call(ctx, &musterv1.ApplyRequest{Documents: file.Documents, Rerun: in.rerun})
	erase()
	if refusal := musterv1.AsRefusal(err); refusal != nil {
		err = file.Locate(withHints(ctx, api, refusal))
	}
	for i, applied := range response.GetApplied() {
		for _, warning := range append(file.Warnings[i], applied.GetWarning()) {
			warn(file.Documents[i].KindName(), applied.GetName(), warning)
		}
	}
	return file, response, err
}

// folderOf returns the folder of a file. A pipe has none, nor has a name such as /dev/stdin, so they get the current one.
func folderOf(path string) string {
	folder := filepath.Dir(path)
	isDescriptor := slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, folder)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || isDescriptor {
		return "."
	}
	return folder
}

// withHints has each fault that names a missing queue or reservation suggest the one that was meant.
func withHints(ctx context.Context, api musterv1.AdminClient, refusal *musterv1.Refusal) *musterv1.Refusal {
	names := map[string][]string{} // by kind
	return fault.Edit(refusal, func(r *musterv1.Refusal) {
		kind, name := missingName(fault.First(r))
		if kind == "" {
			return
		}
		if names[kind] == nil {
			names[kind] = liveNames(ctx, api, kind)
		}
		r.Message = withHint(r.GetMessage(), name, suggest.Hint(name, names[kind]))
	})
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
