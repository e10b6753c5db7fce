package bus

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

const (
	// A sender waits while its receiver has yet to take a window of data. Each frame counts as frameOverhead more than its data.
	window, frameOverhead = 1 << 20, 256
	// Write cuts data into frames of this size.
	frameBytes = 128 << 10
	// Each end sends a frame this often, and gives the stream up when it has had none for streamTimeout.
	keepAliveInterval, streamTimeout = time.Second, 10 * time.Second
)

var (
	errNoAnswer = errors.New("the other end does not answer")
	errLoss     = errors.New("the connection through NATS has lost data")
	errOverrun  = errors.New("the other end sends more than it may")
	errEnding   = errors.New("the other end has gone")
)

// IsGone reports whether a stream has failed because its other end has stopped or does not answer.
func IsGone(err error) bool { return errors.Is(err, errEnding) || errors.Is(err, errNoAnswer) }

// Stream carries messages in both directions, in order and with flow control. It does not repair a loss, but ends at one. One goroutine
// may send while another receives.
type Stream struct {
	nats *nats.Conn
	to   string // the other end's subject
	// life ends with the stream, and has the cause. That is io.EOF if nothing went wrong.
	life     context.Context //nolint:containedctx // It is the Stream's lifetime.
	end      context.CancelCauseFunc
	answered chan struct{} // closed at the first frame

	mu      sync.Mutex
	changed *sync.Cond
	heard   time.Time
	inbox   [][]byte
	out, in flow
	// told is how much of in.freed the other end knows of.
	told     uint64
	isClosed bool
}

// A flow counts what has gone in one direction: its frames with data, how much of the window those took, and how much is free again.
type flow struct{ frames, taken, freed uint64 }

func weigh(data []byte) uint64 { return uint64(len(data) + frameOverhead) }

func newStream(ctx context.Context, conn *nats.Conn, from, to string) (*Stream, error) {
	s := &Stream{nats: conn, to: to, answered: make(chan struct{}), heard: time.Now()}
	s.life, s.end = context.WithCancelCause(ctx)
	s.changed = sync.NewCond(&s.mu)
	subscription, err := conn.Subscribe(from, s.receive)
	if err != nil {
		s.end(err)
		return nil, err
	}
	go func() {
		s.keepAlive()
		s.Close(errEnding)
		_ = subscription.Unsubscribe() // This fails only if the connection has closed.
	}()
	return s, nil
}

// keepAlive returns when the stream is over.
func (s *Stream) keepAlive() {
	ticks := time.Tick(keepAliveInterval)
	for {
		select {
		case <-ticks:
		case <-s.life.Done():
			return
		}
		s.mu.Lock()
		isSilent := time.Since(s.heard) > streamTimeout
		s.mu.Unlock()
		if isSilent {
			s.Close(errNoAnswer)
		}
		s.tell()
	}
}

// tell sends a frame without data.
func (s *Stream) tell() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(new(busv1.Frame))
}

// publish adds the counts to a frame, and sends it. The caller holds the mutex, so that frames go in the order of their counts.
func (s *Stream) publish(frame *busv1.Frame) {
	frame.Count, frame.Freed, s.told = s.out.frames, s.in.freed, s.in.freed
	if data, err := proto.Marshal(frame); err == nil && !s.isClosed {
		_ = s.nats.Publish(s.to, data) // The next frame's count shows the loss.
	}
}

func (s *Stream) receive(msg *nats.Msg) {
	frame := new(busv1.Frame)
	err := proto.Unmarshal(msg.Data, frame)
	if err == nil {
		err = s.take(frame)
	}
	if err != nil {
		s.Close(err)
	}
}

// take returns an error if the frame ends the stream.
func (s *Stream) take(frame *busv1.Frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	select {
	case <-s.answered:
	default:
		close(s.answered)
	}
	s.heard, s.out.freed = time.Now(), min(frame.GetFreed(), s.out.taken)
	if frame.Data != nil {
		if s.in.taken-s.in.freed >= window {
			return errOverrun
		}
		s.in.frames++
		s.in.taken += weigh(frame.GetData())
	}
	switch {
	case frame.GetCount() != s.in.frames:
		return errLoss
	case frame.Data != nil && !s.isClosed:
		s.inbox = append(s.inbox, frame.GetData())
	case frame.GetEnd() == errEnding.Error():
		return errEnding
	case frame.GetEnd() != "":
		return errors.New(frame.GetEnd())
	case frame.End != nil:
		return io.EOF
	}
	return nil
}

// Close ends the stream, with a nil error if nothing went wrong. The other end still gets all that was sent before. Only the first
// call counts.
func (s *Stream) Close(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	problem := ""
	if err == nil {
		err = io.EOF
	}
	if err != io.EOF { //nolint:errorlint // An error that wraps it says that something was cut short.
		problem = strings.ToValidUTF8(err.Error(), "?")
	}
	s.publish(&busv1.Frame{End: &problem})
	s.isClosed = true
	s.end(err)
	s.changed.Broadcast()
}

// Write sends bytes, in as many messages as they take. It waits for the other end to have room.
func (s *Stream) Write(data []byte) (int, error) {
	for sent := 0; sent < len(data); sent += frameBytes {
		if err := s.send(data[sent:min(sent+frameBytes, len(data))]); err != nil {
			return sent, err
		}
	}
	return len(data), nil
}

// WriteTo copies the bytes of all messages, up to the stream's end.
func (s *Stream) WriteTo(w io.Writer) (written int64, _ error) {
	for {
		data, err := s.next()
		if errors.Is(err, io.EOF) {
			return written, nil
		}
		if err != nil {
			return written, err
		}
		n, err := w.Write(data)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
}

// Send sends one message, once the other end has room.
func (s *Stream) Send(m proto.Message) error {
	data, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, m) // With nil data, a frame would count as none.
	if err != nil {
		return err
	}
	return s.send(data)
}

// Recv waits for the next message. After the last one it returns io.EOF, or what went wrong.
func (s *Stream) Recv(m proto.Message) error {
	data, err := s.next()
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, m)
}

func (s *Stream) send(data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.out.taken-s.out.freed >= window && !s.isClosed {
		s.changed.Wait()
	}
	if s.isClosed {
		return io.ErrClosedPipe
	}
	s.out.frames++
	s.out.taken += weigh(data)
	s.publish(&busv1.Frame{Data: data})
	return nil
}

func (s *Stream) next() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.inbox) == 0 {
		if s.isClosed {
			return nil, context.Cause(s.life)
		}
		s.changed.Wait()
	}
	data := s.inbox[0]
	s.inbox[0], s.inbox = nil, s.inbox[1:]
	s.in.freed += weigh(data)
	if s.in.freed-s.told >= window/4 {
		s.publish(new(busv1.Frame))
	}
	return data, nil
}
