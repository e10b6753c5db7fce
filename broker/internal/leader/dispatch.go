package leader

import (
	"context"
	"time"

	"github.com/muster-sched/muster/internal/protocol"
)

// dispatch runs the Dispatcher.
func (l *Leader) dispatch(ctx context.Context) error {
	ticks := time.NewTicker(protocol.TickInterval)
	defer ticks.Stop()
	for ctx.Err() == nil {
		for range len(l.ups) {
			l.dispatcher.Receive(<-l.ups)
		}
		_, changed := l.Replica.View.Watch()
		if err := l.dispatcher.Step(ctx); err != nil {
			return err
		}
		select {
		case up := <-l.ups:
			l.dispatcher.Receive(up)
		case <-ticks.C:
			l.dispatcher.Tick()
		case <-changed:
		case <-l.written:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (l *Leader) goWrite(write func(context.Context) error) { l.writes <- write }

// write carries out the Dispatcher's writes.
func (l *Leader) write(ctx context.Context) error {
	for {
		select {
		case write := <-l.writes:
			if err := write(ctx); err != nil {
				return err
			}
			l.written.raise()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
