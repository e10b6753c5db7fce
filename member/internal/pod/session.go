package pod

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// SessionPatience is how long the pod of an interactive job waits for its session.
const SessionPatience = time.Minute

// A forward reads this much at a time. Most of its cost is for each message.
const forwardBytes = 256 << 10

// The refusals of a session that are the same in every backend.
var (
	ErrNotRunning     = errors.New("the pod does not run")
	ErrNotInteractive = errors.New("the pod does not wait for a session; give a command to run beside it")
	ErrPodEnded       = errors.New("the pod has ended")
)

// IsInteractive reports whether the pod is the one that a session attaches to.
func (p Pod) IsInteractive(piece *busv1.Piece) bool {
	return piece.GetInteractive() != "" && p.Rank == 0
}

// Disconnected returns the outcome of an interactive job that has lost its session, or has had none.
func Disconnected(hadSession bool) *logv1.Outcome {
	if hadSession {
		return &logv1.Outcome{Reason: logv1.Outcome_Disconnected, Message: "its session ended before its command did"}
	}
	return &logv1.Outcome{Reason: logv1.Outcome_Disconnected, Message: "it is interactive, and no session came within a minute of its start"}
}

// Session is a user's connection to a pod. Any goroutine may send, and one may receive.
type Session struct {
	*musterv1.Session
	Job     uint64
	Attempt int32

	recv func(*musterv1.SessionRequest) error
	mu   sync.Mutex
	send func(*musterv1.SessionResponse) error
}

// NewSession takes what has opened it, and the functions that carry its messages.
func NewSession(open *busv1.PodSession, recv func(*musterv1.SessionRequest) error, send func(*musterv1.SessionResponse) error) *Session {
	return &Session{Session: open.GetSession(), Job: open.GetJob(), Attempt: open.GetAttempt(), recv: recv, send: send}
}

// IsForward reports whether the session is a connection to a port.
func (s *Session) IsForward() bool { return s.GetPort() != 0 }

// IsAttach reports whether it is that of an interactive job. Any other session that is no forward runs a command.
func (s *Session) IsAttach() bool { return !s.IsForward() && len(s.GetCommand()) == 0 }

// Recv waits for the next request.
func (s *Session) Recv() (*musterv1.SessionRequest, error) {
	request := new(musterv1.SessionRequest)
	return request, s.recv(request)
}

// Send waits until there is room for a response.
func (s *Session) Send(response *musterv1.SessionResponse) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.send(response)
}

// Accept tells the user that the session is open.
func (s *Session) Accept() error { return s.Send(new(musterv1.SessionResponse)) }

// Exit tells the user how the command has ended.
func (s *Session) Exit(code int) error {
	return s.Send(&musterv1.SessionResponse{ExitCode: new(int32(code))})
}

// Output returns a writer for the user's standard output, or for a forwarded connection.
func (s *Session) Output() io.Writer { return outputWriter{session: s} }

// Errors returns a writer for the user's standard error.
func (s *Session) Errors() io.Writer { return outputWriter{session: s, isErrors: true} }

type outputWriter struct {
	session  *Session
	isErrors bool
}

func (w outputWriter) Write(data []byte) (int, error) {
	response := &musterv1.SessionResponse{Output: data}
	if w.isErrors {
		response = &musterv1.SessionResponse{Errors: data}
	}
	return len(data), w.session.Send(response)
}

// Feed writes the user's input to a command or a connection, and passes on the terminal's sizes if resize is not nil. It returns once the
// user has gone. Input that the command no longer reads is dropped, as in a shell's pipeline.
func (s *Session) Feed(input io.Writer, endInput func(), resize func(*musterv1.TerminalSize)) {
	const endOfFile = "\x04" // A terminal cannot be closed for input alone.
	for {
		request, err := s.Recv()
		if err != nil {
			return
		}
		if request.GetSize() != nil && resize != nil {
			resize(request.GetSize())
		}
		if len(request.GetInput()) > 0 {
			_, _ = input.Write(request.GetInput())
		}
		if request.GetEndOfInput() && resize != nil {
			_, _ = io.WriteString(input, endOfFile)
		} else if request.GetEndOfInput() {
			endInput()
		}
	}
}

// Forward carries a connection until both ends have closed it, or ctx ends. The caller then closes it for good.
func (s *Session) Forward(ctx context.Context, conn io.ReadWriter, closeWrite func()) error {
	if err := s.Accept(); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	halves := make(chan error, 2)
	go func() {
		s.Feed(failingWriter{conn, end}, sync.OnceFunc(func() {
			closeWrite()
			halves <- nil
		}), nil)
		end(nil)
	}()
	go func() {
		_, err := io.CopyBuffer(s.Output(), struct{ io.Reader }{conn}, make([]byte, forwardBytes)) // A connection would use a smaller one.
		if err == nil {
			err = s.Send(&musterv1.SessionResponse{EndOfOutput: true})
		}
		halves <- err
	}()
	for range 2 {
		select {
		case err := <-halves:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// A failingWriter tells a function of its errors.
type failingWriter struct {
	io.Writer
	fail func(error)
}

func (w failingWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if err != nil {
		w.fail(err)
	}
	return n, err
}
