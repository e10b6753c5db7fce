package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func portForwardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "port-forward JOB LOCAL:REMOTE", Short: "Reach a port of a job's pod from this machine", Args: takes(2, 2),
		Long: "Listen on the port LOCAL of 127.0.0.1, and carry each connection to the port REMOTE of a job's pod. One number stands for " +
			"both, and a LOCAL of 0 takes a free port. It goes on until it is interrupted, or the job has no pods.",
		Example: `  muster port-forward notebook 8888:8888
  muster port-forward train --rank 1 0:6006`,
	}
	rank := cmd.Flags().Int32("rank", 0, "the pod's `RANK`")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		local, remote, err := parsePorts(args[1])
		if err != nil {
			return usageError(cmd, err)
		}
		if err := requireLevel(ctx, api, level.For("port-forward", level.Sessions)); err != nil {
			return err
		}
		job, err := getJob(ctx, api, args[0])
		if err != nil {
			return err
		}
		interrupted := interruptible(ctx)
		f := &forwarder{api: api, name: job.GetName(), id: job.GetStatus().GetId(), rank: *rank, port: remote}
		if err := f.run(interrupted, local); interrupted.Err() == nil {
			return err
		}
		return nil
	})
	return cmd
}

func parsePorts(text string) (local uint64, remote int32, _ error) {
	first, second, hasBoth := strings.Cut(text, ":")
	if !hasBoth {
		second = first
	}
	local, localErr := strconv.ParseUint(cmp.Or(first, "0"), 10, 16)
	port, remoteErr := strconv.ParseUint(second, 10, 16)
	if localErr != nil || remoteErr != nil {
		return 0, 0, fmt.Errorf("%q is not two ports up to 65535; write them like 8080:80", text)
	}
	if port == 0 {
		return 0, 0, fmt.Errorf("%q: the remote port cannot be 0; give the one on which the pod listens, as in 0:8888", text)
	}
	return local, int32(port), nil
}

// A forwarder carries connections to one port of one pod.
type forwarder struct {
	api        musterv1.AdminClient
	name, id   string
	rank, port int32
}

func (f *forwarder) open(ctx context.Context, port int32) (*session, error) {
	return openSession(ctx, f.api.PortForward, &musterv1.Session{Job: f.id, Rank: f.rank, Port: port})
}

// run returns when the job has no pods, or the token may no longer reach them. A change of leader ends only the connections.
func (f *forwarder) run(ctx context.Context, local uint64) error {
	watch, err := f.open(ctx, 0)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", local))
	if err != nil {
		return fmt.Errorf("%w; choose another LOCAL, or 0 for a free one", err)
	}
	defer listener.Close()
	fmt.Printf("forwarding %s to port %d of job %s\n", listener.Addr(), f.port, f.name)
	go f.accept(ctx, listener)
	for {
		err = watch.receive(func(*musterv1.SessionResponse) error { return nil })
		if errors.Is(err, errSessionBroke) {
			note("the brokers' leader has changed, which ends the open connections; new ones will work")
			watch, err = f.reopen(ctx)
			if err == nil {
				continue
			}
		}
		if err == nil || client.FindCause(err, "JobNotRunning") != nil {
			note("job %s has no pods any more", f.name)
			return nil
		}
		return err
	}
}

// reopen tries for as long as a change of leader may take.
func (f *forwarder) reopen(ctx context.Context) (*session, error) {
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		watch, err := f.open(ctx, 0)
		if status.Code(err) != codes.Unavailable || time.Since(began) > time.Minute {
			return watch, err
		}
	}
}

func (f *forwarder) accept(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // Too many files may be open just now.
			note("cannot take a connection: %v", err)
			time.Sleep(time.Second)
			continue
		}
		go func() {
			defer conn.Close()
			tcp := conn.(*net.TCPConn) //nolint:forcetypeassert // It is a TCP listener.
			if err := f.carry(ctx, tcp); err != nil {
				_ = tcp.SetLinger(0) // A reset tells the program that this is not the end of what it asked for.
				note("a connection has failed: %s", status.Convert(err).Message())
			}
		}()
	}
}

// carry returns nil also if the local program has gone.
func (f *forwarder) carry(ctx context.Context, conn *net.TCPConn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := f.open(ctx, f.port)
	if err != nil {
		return err
	}
	go func() {
		if s.feed(conn) != nil {
			cancel()
		}
	}()
	err = s.receive(func(response *musterv1.SessionResponse) error {
		err := writeSome(conn, response.GetOutput())
		if err == nil && response.GetEndOfOutput() {
			err = conn.CloseWrite()
		}
		if err != nil {
			cancel()
		}
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}
