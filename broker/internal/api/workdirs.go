package api

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/archives"
	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) GetLimits(context.Context, *musterv1.GetLimitsRequest) (*musterv1.Limits, error) {
	return &musterv1.Limits{WorkdirBytes: s.workdirBytes(), WorkdirFiles: musterv1.MaxWorkdirFiles}, nil
}

func (s *server) workdirBytes() int64 { return int64(s.Limits.WorkdirMiB) << 20 }

func (s *server) PutWorkdir(ctx context.Context, req *musterv1.PutWorkdirRequest) (*musterv1.PutWorkdirResponse, error) {
	owner := auth.From(ctx).GetName()
	put := &logv1.PutWorkdir{Id: req.GetId(), Size: req.GetSize(), MaxOwnerMib: int64(s.Limits.OwnerWorkdirMiB)}
	command := &logv1.Command{Owner: owner, Op: &logv1.Command_PutWorkdir{PutWorkdir: put}}
	if err := s.checkPut(req, command); err != nil {
		return nil, err
	}
	response := new(musterv1.PutWorkdirResponse)
	err := s.uploads.do(ctx, owner, req.GetId(), func(draft *archives.Draft) (keep bool, err error) {
		if draft.Size() == 0 {
			if response.Stored, err = s.renewWorkdir(ctx, command); response.GetStored() || err != nil {
				return false, err
			}
		}
		if req.GetOffset() == draft.Size() {
			if _, err := draft.Write(req.GetData()); err != nil {
				return false, cause.WorkdirNotStored.Err(cause.Args{"problem": err})
			}
		}
		if response.Received = draft.Size(); draft.Size() < req.GetSize() {
			return draft.Size() > 0, nil
		}
		response.Stored = true
		err = s.storeWorkdir(ctx, draft, command)
		s.audit(auth.From(ctx), "PutWorkdir", &musterv1.PutWorkdirRequest{Id: req.GetId(), Size: req.GetSize()}, nil, err)
		return false, err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// checkPut refuses a part of a workdir that could not be stored whole, given the command that would log it.
func (s *server) checkPut(req *musterv1.PutWorkdirRequest, command *logv1.Command) error {
	problem, part := "", int64(len(req.GetData()))
	switch {
	case !workdir.IsID(req.GetId()):
		problem = `its id is not "sha256:" and 64 digits in lower-case hex`
	case req.GetSize() > workdir.MaxArchiveBytes(s.workdirBytes()):
		return cause.WorkdirTooLarge.Err(cause.Args{"limitMiB": s.Limits.WorkdirMiB})
	case part > musterv1.MaxWorkdirPart:
		problem = fmt.Sprint("a part has more than ", musterv1.MaxWorkdirPart, " bytes")
	case req.GetSize() <= 0 || req.GetOffset() < 0 || req.GetOffset() > req.GetSize()-part:
		problem = "it has no size, or a part lies outside that"
	}
	if problem != "" {
		return cause.BadWorkdir.Err(cause.Args{"problem": problem})
	}
	if err := s.Roster.Allow(command); err != nil {
		return err
	}
	return s.Replica.View.Get().CheckRoomForWorkdir(command.GetOwner(), command.GetPutWorkdir())
}

// renewWorkdir has a workdir that its owner has stored before wait for another job. It reports false if that must be sent.
func (s *server) renewWorkdir(ctx context.Context, command *logv1.Command) (isStored bool, _ error) {
	put := command.GetPutWorkdir()
	if s.Replica.View.Get().WorkdirSize(command.GetOwner(), put.GetId()) != put.GetSize() {
		return false, nil
	}
	renewal := proto.CloneOf(command)
	renewal.GetPutWorkdir().Renews = true
	if _, err := s.commitSigned(ctx, renewal); client.FindCause(err, "NoSuchWorkdir") != nil {
		return false, nil // Its last job has just gone, and some brokers' copies may have too.
	} else if err != nil {
		return false, err
	}
	archive, err := s.Archives.Read(ctx, put.GetId())
	if err != nil {
		return false, nil //nolint:nilerr // The owner has a copy.
	}
	return true, archive.Close()
}

// storeWorkdir checks a whole draft, has most of the brokers store it, and only then logs it.
func (s *server) storeWorkdir(ctx context.Context, draft *archives.Draft, command *logv1.Command) error {
	put := command.GetPutWorkdir()
	put.Size = draft.Size()
	if err := draft.Check(s.workdirBytes()); err != nil {
		return cause.BadWorkdir.Err(cause.Args{"problem": err})
	}
	now, err := s.Term.Now()
	if err != nil {
		return replica.Status(err)
	}
	if logged := s.Replica.View.Get().Time(); logged.After(now) {
		now = logged
	}
	if err := s.Archives.Add(draft, now); err != nil {
		return cause.WorkdirNotStored.Err(cause.Args{"problem": err})
	}
	// The slower brokers go on getting it after this call.
	if err := s.Archives.Replicate(context.WithoutCancel(ctx), put.GetId()); err != nil {
		return cause.WorkdirNotStored.Err(cause.Args{"problem": err})
	}
	_, err = s.commitSigned(ctx, command)
	return err
}

// giveWorkdir sends an agent the archive of a job that has pods in its cluster.
func (s *server) giveWorkdir(ctx context.Context, address string, open *busv1.Open, stream *bus.Stream) error {
	view, cluster := s.Replica.View.Get(), bus.ClusterOf(address)
	id := view.WorkdirIn(cluster, federation.JobID(open.GetWorkdirOf()))
	if isRevoked := address != cluster && address != bus.Address(cluster, view.Key(cluster)); isRevoked || id == "" {
		return errors.New("the job has no pods in this cluster")
	}
	if !s.limiter.downloads.TryTake(cluster, 1) {
		return errors.New("the cluster is fetching too many workdirs at once")
	}
	defer s.limiter.downloads.Return(cluster, 1)
	archive, err := s.Archives.Read(ctx, id)
	if err != nil {
		return err
	}
	defer archive.Close()
	sent, err := io.CopyBuffer(stream, struct{ io.Reader }{archive}, make([]byte, 128<<10)) // A file would use a smaller buffer.
	s.Metrics.WorkdirSent(cluster, sent)
	return err
}
