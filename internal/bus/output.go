package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

// ServeOutput answers requests for the output that an agent keeps, until ctx ends.
func (c *Conn) ServeOutput(
	ctx context.Context, address, agent string, read func(*busv1.OutputRequest) (*busv1.OutputReply, error),
) error {
	return c.subscribe(ctx, outputSubject(address, agent), func(msg *nats.Msg) {
		request := new(busv1.OutputRequest)
		if err := proto.Unmarshal(msg.Data, request); err != nil {
			return
		}
		reply, err := read(request)
		if err != nil {
			reply = &busv1.OutputReply{Error: err.Error()}
		}
		if data, err := proto.Marshal(reply); err == nil {
			_ = msg.Respond(data) // Without an answer, the broker's request times out.
		}
	})
}

// Output asks an agent for some of a pod's output.
func (c *Conn) Output(
	ctx context.Context, address, agent string, request *busv1.OutputRequest,
) (*busv1.OutputReply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	msg, err := c.nats.RequestWithContext(ctx, outputSubject(address, agent), data)
	if err != nil {
		return nil, fmt.Errorf("its agent does not answer: %w", err)
	}
	reply := new(busv1.OutputReply)
	if err := proto.Unmarshal(msg.Data, reply); err != nil {
		return nil, err
	}
	if reply.GetError() != "" {
		return nil, errors.New(reply.GetError())
	}
	return reply, nil
}
