package archives

import (
	"context"
	"errors"
	"maps"
	"os"
	"time"

	"github.com/muster-sched/muster/federation"
)

const (
	// An archive that the state has not shown by this long after it was stored never will be.
	neverLogged = time.Hour
	// Two passes are this far apart, and further if they take long. After a copy has failed, the next comes in copyRetry.
	passInterval, copyRetry = 100 * time.Millisecond, 2 * time.Second
)

// Run keeps the archives in step with the state, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	defer s.client.CloseIdleConnections()
	for ctx.Err() == nil {
		view, changed := s.cfg.Replica.View.Watch()
		began := time.Now()
		missing := s.prune(view)
		pause := passInterval + 20*time.Since(began)

		for _, id := range missing {
			err := s.copyFromPeers(ctx, id)
			if errors.Is(err, errLost) {
				s.noteLoss(id)
			}
			if err != nil {
				pause = copyRetry
			}
		}
		if len(missing) == 0 {
			wait(ctx, changed)
		}
		wait(ctx, time.After(pause))
	}
}

func wait[T any](ctx context.Context, event <-chan T) {
	select {
	case <-event:
	case <-ctx.Done():
	}
}

// Lacking counts the archives that this broker has yet to copy from the others, as of its latest state.
func (s *Store) Lacking() (count int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.cfg.Replica.View.Get().Workdirs() {
		if s.files[id] == nil && !s.lost[id] {
			count++
		}
	}
	return count
}

// noteLoss is for an archive that no broker has. It warns of that once.
func (s *Store) noteLoss(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.lost[id] {
		s.lost[id] = true
		s.cfg.Log.Warn("no broker has a workdir, so its jobs cannot start until its owner sends it again", "workdir", id)
	}
}

// prune removes the archives that a View no longer has, and returns those that it has and this broker lacks.
func (s *Store) prune(view *federation.View) (missing []string) {
	logged := maps.Collect(view.Workdirs())
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, f := range s.files {
		stored, isLogged := logged[id]
		isDue := f.wasLogged || view.Time().Sub(f.stored) > neverLogged
		if isLogged {
			f.wasLogged = f.wasLogged || !stored.Before(f.stored)
		} else if isDue && s.backups == 0 {
			_ = os.Remove(s.folder.path(id)) // If it is still there, the broker's next run removes it.
			delete(s.files, id)
		}
	}
	for id := range logged {
		if s.files[id] == nil {
			missing = append(missing, id)
		}
	}
	if missing == nil {
		clear(s.lost)
	}
	return missing
}
