package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A workdirSender replaces the folders that jobs name by the ids of their archives.
type workdirSender struct {
	api musterv1.AdminClient
	// base is what a relative path starts from.
	base string
	// isPlan has it work out the ids, and send nothing.
	isPlan bool
}

// send returns a refusal that names the document whose folder is at fault.
func (s workdirSender) send(ctx context.Context, docs []*musterv1.Document) error {
	ids := map[string]string{} // by folder, as it is written
	for i, doc := range docs {
		folder := doc.GetJob().GetWorkdir()
		if folder == "" || workdir.IsID(folder) {
			continue
		}
		if ids[folder] == "" {
			id, err := s.sendFolder(ctx, folder)
			if _, isOfAPI := status.FromError(err); isOfAPI && err != nil && musterv1.AsRefusal(err) == nil {
				return err
			}
			if err != nil {
				message := cmp.Or(musterv1.AsRefusal(err).GetMessage(), err.Error())
				return &musterv1.Refusal{Document: int32(i), Field: "workdir", Message: strings.ToValidUTF8(message, "?")}
			}
			ids[folder] = id
		}
		doc.GetJob().Workdir = ids[folder]
	}
	return nil
}

func (s workdirSender) resolve(folder string) (string, error) {
	if rest, isHome := strings.CutPrefix(folder+"/", "~/"); isHome {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	if filepath.IsAbs(folder) {
		return folder, nil
	}
	return filepath.Abs(filepath.Join(s.base, folder))
}

func (s workdirSender) sendFolder(ctx context.Context, name string) (id string, _ error) {
	path, err := s.resolve(name)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); errors.Is(err, os.ErrNotExist) || err == nil && !info.IsDir() {
		return "", fmt.Errorf("there is no folder %s%s", path, when(s.base != ".", "; a relative path starts at the file's own folder"))
	}
	limits, err := s.api.GetLimits(ctx, new(musterv1.GetLimitsRequest))
	if err != nil {
		return "", err
	}
	erase := showProgress(ctx, doing("reading %s", name))
	folder, err := workdir.List(path, limits)
	var archive *musterv1.PutWorkdirRequest
	if err == nil {
		archive, err = pack(folder, io.Discard)
	}
	erase()
	if err == nil && folder.IsAllIgnored() {
		warn("workdir", name, "all its files are left out by .gitignore, .musterignore or .git/info/exclude")
	}
	if err != nil || s.isPlan {
		return archive.GetId(), err
	}
	if known, err := s.api.PutWorkdir(ctx, archive); err != nil || known.GetStored() {
		return archive.GetId(), err
	}
	return s.upload(ctx, name, folder)
}

// pack writes a folder's archive, and returns its id and size.
func pack(folder *workdir.Folder, w io.Writer) (*musterv1.PutWorkdirRequest, error) {
	sum, size := sha256.New(), new(byteCounter)
	buffered := bufio.NewWriterSize(io.MultiWriter(w, sum, size), 64<<10)
	if err := errors.Join(folder.Pack(buffered), buffered.Flush()); err != nil {
		return nil, err
	}
	return &musterv1.PutWorkdirRequest{Id: workdir.ID(sum), Size: int64(*size)}, nil
}

type byteCounter int64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}

// upload packs the folder once more, into a file, since it may change while it is sent.
func (s workdirSender) upload(ctx context.Context, name string, folder *workdir.Folder) (id string, _ error) {
	file, err := os.CreateTemp("", "muster-workdir-")
	if err != nil {
		return "", err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return "", err
	}
	request, err := pack(folder, file)
	if err != nil {
		return "", err
	}
	var sent atomic.Int64
	total := humanize.IBytes(uint64(request.GetSize()))
	erase := showProgress(ctx, func(context.Context) string {
		return fmt.Sprintf("sending %s: %s of %s", name, humanize.IBytes(uint64(sent.Load())), total)
	})
	err = s.sendParts(ctx, request, file, &sent)
	erase()
	if err == nil {
		note("sent workdir %s (%s)", name, total)
	}
	return request.GetId(), err
}

// sendParts goes on from wherever the brokers say, which after a change of leader is the start.
func (s workdirSender) sendParts(ctx context.Context, request *musterv1.PutWorkdirRequest, archive io.ReaderAt, sent *atomic.Int64) error {
	const mostRestarts = 5
	buffer := make([]byte, musterv1.MaxWorkdirPart)
	for restarts := 0; restarts <= mostRestarts; {
		request.Data = buffer[:min(int64(len(buffer)), request.GetSize()-request.GetOffset())]
		if _, err := archive.ReadAt(request.GetData(), request.GetOffset()); err != nil {
			return err
		}
		response, err := s.api.PutWorkdir(ctx, request)
		if err != nil || response.GetStored() {
			return err
		}
		if response.GetReceived() <= request.GetOffset() {
			restarts++
		}
		request.Offset = response.GetReceived()
		sent.Store(request.GetOffset())
	}
	return errors.New("the brokers keep losing what was sent, as when their leader keeps changing; try again")
}
