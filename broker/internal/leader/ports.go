package leader

import (
	"context"
	"time"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/logv1"
)

// term is a loop.Term.
type term struct{ cfg *Config }

func (t term) View() protocol.View                { return protocol.ViewOf(t.cfg.Replica.View.Get()) }
func (t term) Verify(ctx context.Context) error   { return t.cfg.Term.Verify(ctx) }
func (t term) Now() (time.Time, error)            { return t.cfg.Term.Now() }
func (t term) Allow(command *logv1.Command) error { return t.cfg.Roster.Allow(command) }

func (t term) Commit(ctx context.Context, commands ...*logv1.Command) error {
	began := time.Now()
	if _, err := t.cfg.Term.Commit(ctx, commands...); err != nil {
		return err
	}
	t.cfg.Metrics.Commit(time.Since(began))
	return nil
}

// observer is a loop.Observer.
type observer struct{ leader *Leader }

func (o observer) Offline(offline bool)       { o.leader.Offline.Set(offline) }
func (o observer) Differences(lines []string) { o.leader.Differences.Set(lines) }
