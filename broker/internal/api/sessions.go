package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

type sessionStream = grpc.BidiStreamingServer[musterv1.SessionRequest, musterv1.SessionResponse]

func (s *server) Exec(stream sessionStream) error { return s.session(stream, logv1.Abilities_Exec) }

func (s *server) PortForward(stream sessionStream) error {
	return s.session(stream, logv1.Abilities_PortForward)
}

// session connects a caller to a pod's agent, which needs an ability for that. The ability has the name of the call.
func (s *server) session(stream sessionStream, needs logv1.Abilities_Ability) error {
	ctx := stream.Context()
	first, err := receive(stream)
	if err := cmp.Or(err, ctx.Err()); err != nil { // The token may have been revoked meanwhile.
		return err
	}
	open := first.GetOpen()
	job, pod, err := s.findPod(ctx, open, needs)
	s.audit(auth.From(ctx), needs.String(), open, nil, err)
	if err != nil {
		return err
	}
	if needs == logv1.Abilities_PortForward && open.GetPort() == 0 {
		return s.awaitEnd(stream, job)
	}
	purpose := &busv1.Open_Session{Session: &busv1.PodSession{Job: uint64(job), Attempt: pod.attempt, Session: open}}
	agent, err := s.Streams.DialAgent(ctx, s.Leader.Address(pod.cluster, pod.agent), pod.agent, &busv1.Open{Purpose: purpose})
	if err == nil {
		err = relay(stream, agent)
	}
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if bus.IsGone(err) {
		return cause.AgentUnreachable.Err(cause.Args{"cluster": pod.cluster})
	}
	return cause.SessionFailed.Err(cause.Args{"cluster": pod.cluster, "problem": err})
}

// A sessionPod is where a session goes.
type sessionPod struct {
	cluster, agent string
	attempt        int32
}

// findPod refuses a session that is wrong, or not the caller's to have.
func (s *server) findPod(ctx context.Context, open *musterv1.Session, needs logv1.Abilities_Ability) (id federation.JobID, _ sessionPod, _ error) {
	if problem := checkSession(open, needs); problem != "" {
		return 0, sessionPod{}, cause.BadSession.Err(cause.Args{"problem": problem})
	}
	if err := s.Roster.Meets(level.For("a session with a pod", level.Sessions)); err != nil {
		return 0, sessionPod{}, err
	}
	view, err := s.view(ctx)
	if err == nil {
		id, err = view.Find(auth.From(ctx).GetName(), open.GetJob())
	}
	if err != nil {
		return 0, sessionPod{}, err
	}
	job := view.Job(id)
	pods, agents := view.Pods(id, job.GetStatus().GetAttempt())
	if err := mayConnect(auth.From(ctx), job, open, len(pods)); err != nil {
		return 0, sessionPod{}, err
	}
	cluster := pods[open.GetRank()].GetCluster()
	if !slices.Contains(view.Abilities(cluster).GetAll(), needs) {
		return 0, sessionPod{}, cause.SessionsOff.Err(cause.Args{"cluster": cluster, "ability": needs, "problem": view.WhyLacking(cluster)})
	}
	return id, sessionPod{cluster: cluster, agent: agents[cluster], attempt: job.GetStatus().GetAttempt()}, nil
}

// checkSession says what is wrong with the first request of a call, or nothing.
func checkSession(open *musterv1.Session, needs logv1.Abilities_Ability) string {
	switch {
	case open == nil:
		return "the first request does not open it"
	case proto.Size(open) > musterv1.MaxDocumentBytes:
		return "its command is too long"
	case needs == logv1.Abilities_Exec && open.GetPort() != 0:
		return "a port is for PortForward"
	case needs == logv1.Abilities_PortForward && len(open.GetCommand()) > 0:
		return "a command is for Exec"
	case open.GetPort() < 0 || open.GetPort() > math.MaxUint16:
		return "its port is not from 1 to 65535"
	}
	return ""
}

func mayConnect(caller auth.Caller, job *musterv1.Job, open *musterv1.Session, pods int) error {
	status := job.GetStatus()
	switch {
	case !caller.MaySee(job):
		return cause.SessionNotAllowed.Err(cause.Args{"job": job.GetName(), "owner": status.GetOwner()})
	case status.GetTasks() != nil:
		return cause.SessionWithArray.Err(cause.Args{"job": job.GetName(), "last": status.GetTasks().Total() - 1})
	case pods == 0 || status.GetState() == musterv1.JobStatus_Pending || status.GetState().Finished():
		return cause.JobNotRunning.Err(cause.Args{"job": job.GetName(), "state": status.GetState()})
	case open.GetRank() < 0 || int(open.GetRank()) >= pods:
		return cause.NoSuchRank.Err(cause.Args{"job": job.GetName(), "rank": open.GetRank(), "last": pods - 1})
	}
	return nil
}

// awaitEnd keeps a session that carries nothing open until its job has no pods.
func (s *server) awaitEnd(stream sessionStream, job federation.JobID) error {
	if err := stream.Send(new(musterv1.SessionResponse)); err != nil {
		return err
	}
	_, err := s.Replica.View.Await(stream.Context(), func(view *federation.View) bool { return !view.HasPods(job) })
	return err
}

// receive returns a session's next request, and lets the caller send as many bytes more.
func receive(stream sessionStream) (*musterv1.SessionRequest, error) {
	const grpcPrefix = 5
	request, err := stream.Recv()
	inflight.BacklogOf(stream.Context()).Add(-int64(grpcPrefix + proto.Size(request)))
	return request, err
}

// relay passes messages in both directions until the agent ends the session.
func relay(caller sessionStream, agent *bus.Stream) error {
	defer agent.Close(errors.New("the caller has gone"))
	responses, ended, over := make(chan *musterv1.SessionResponse), make(chan error, 1), make(chan struct{})
	defer close(over)
	respond := func(response *musterv1.SessionResponse) {
		select {
		case responses <- response:
		case <-over:
		}
	}
	go func() { ended <- forwardResponses(agent, respond) }()
	for isOpen := false; ; isOpen = true {
		select {
		case response := <-responses:
			if err := caller.Send(response); err != nil {
				return err
			}
		case err := <-ended:
			return err
		}
		if !isOpen {
			go forwardRequests(caller, agent, respond)
		}
	}
}

func forwardResponses(agent *bus.Stream, respond func(*musterv1.SessionResponse)) error {
	for {
		response := new(musterv1.SessionResponse)
		if err := agent.Recv(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		respond(response)
	}
}

// forwardRequests tells the caller how many it has taken, since nothing else could slow that down without holding up its connection.
func forwardRequests(caller sessionStream, agent *bus.Stream, respond func(*musterv1.SessionResponse)) {
	const batch = musterv1.MaxSessionRequests / 4
	for taken := 1; ; taken++ {
		request, err := receive(caller)
		if errors.Is(err, io.EOF) {
			_ = agent.Send(&musterv1.SessionRequest{EndOfInput: true}) // If the session is over, its responses say so.
			return
		}
		if err == nil && proto.Size(request) > 2*musterv1.MaxSessionInput {
			err = errors.New("a request has too much input")
		}
		if err != nil {
			agent.Close(err)
			return
		}
		if agent.Send(request) != nil {
			return
		}
		if taken%batch == 0 {
			respond(&musterv1.SessionResponse{Taken: batch})
		}
	}
}
