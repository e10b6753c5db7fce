package api

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A write is the commands of one request. If the request has a key and is sent again, it makes the same commands under
// the same keys, and the log answers each as it did the first time.
type write struct {
	server *server
	caller auth.Caller
	keyed  bool
	// seed is the same for a request that is sent again, and differs for any other.
	seed  [sha256.Size]byte
	steps int
}

func (s *server) begin(ctx context.Context) *write {
	keys := metadata.ValueFromIncomingContext(ctx, client.KeyHeader)
	w := &write{server: s, caller: auth.From(ctx), keyed: len(keys) > 0 && keys[0] != ""}
	key := rand.Text()
	if w.keyed {
		key = keys[0]
	}
	w.seed = sha256.Sum256(fmt.Appendf(nil, "%q%q", w.caller.GetName(), key))
	return w
}

// sign makes a command the request's next. Its content counts, so a key that is used for something else misleads nobody.
func (w *write) sign(command *logv1.Command) *logv1.Command {
	command.Owner = w.caller.GetName()
	command.Confined = !w.caller.IsAdmin()
	w.steps++
	if w.keyed {
		prefix := fmt.Append(w.seed[:], w.steps)
		data, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend(prefix, command) // or else Commit fails
		sum := sha256.Sum256(data)
		command.Request = sum[:16]
	}
	return command
}

// commit logs the request's next command, and returns what became of it.
func (w *write) commit(ctx context.Context, command *logv1.Command) ([]*musterv1.Applied, error) {
	return w.server.commitSigned(ctx, w.sign(command))
}

func (s *server) commitSigned(ctx context.Context, command *logv1.Command) ([]*musterv1.Applied, error) {
	if size := proto.Size(command); size > 2*batch.CommandBytes {
		return nil, cause.TooManyNames.Err(cause.Args{"bytes": size, "limit": 2 * batch.CommandBytes})
	}
	if err := s.Roster.Allow(command); err != nil {
		return nil, err
	}
	admitted, err := s.Replica.View.Get().Admit(time.Now(), command)
	if err != nil {
		return nil, err
	}
	s.writing.RLock()
	defer s.writing.RUnlock()
	results, err := s.Term.Commit(ctx, admitted...)
	if err != nil {
		return nil, replica.Status(err)
	}
	return results[0].Applied, results[0].Refusal
}

// doNothing is for a command that is logged only for its receipt.
func doNothing() *logv1.Command_Raise { return &logv1.Command_Raise{Raise: new(logv1.Raise)} }

func names(applied []*musterv1.Applied) (names []string) {
	for _, a := range applied {
		names = append(names, a.GetName())
	}
	return names
}
