package api

import (
	"context"
	"sync"
	"time"

	"github.com/muster-sched/muster/broker/internal/archives"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/internal/turns"
)

const (
	// An owner may be sending this many workdirs at once.
	uploadsAtOnce = 16
	// One that has had no part for this long is given up.
	uploadTimeout = 2 * time.Minute
)

// uploads has the workdirs that have come in part. Calls for the same owner and id share one, and take turns.
type uploads struct {
	archives *archives.Store
	turns    turns.ByKey

	mu      sync.Mutex
	byOwner map[string]map[string]*upload // and then by id
}

type upload struct {
	draft   *archives.Draft
	timeout *time.Timer
}

func newUploads(store *archives.Store) *uploads {
	return &uploads{archives: store, byOwner: map[string]map[string]*upload{}}
}

// do has a function work on an owner's draft, which it begins if there is none. The draft is kept if the function says so.
func (u *uploads) do(ctx context.Context, owner, id string, work func(*archives.Draft) (keep bool, _ error)) error {
	return u.turns.Do(ctx, id+owner, func() error {
		current, err := u.find(owner, id)
		if err != nil {
			return err
		}
		current.timeout.Stop()
		keep, err := work(current.draft)
		if keep {
			current.timeout.Reset(uploadTimeout)
		} else {
			u.remove(owner, id, current)
		}
		return err
	})
}

func (u *uploads) find(owner, id string) (*upload, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if found := u.byOwner[owner][id]; found != nil {
		return found, nil
	}
	if len(u.byOwner[owner]) >= uploadsAtOnce {
		return nil, cause.TooManyUploads.Err(cause.Args{"token": owner, "limit": uploadsAtOnce})
	}
	draft, err := u.archives.NewDraft(id)
	if err != nil {
		return nil, cause.WorkdirNotStored.Err(cause.Args{"problem": err})
	}
	begun := &upload{draft: draft}
	begun.timeout = time.AfterFunc(uploadTimeout, func() {
		_ = u.turns.Do(context.Background(), id+owner, func() error {
			u.remove(owner, id, begun)
			return nil
		})
	})
	if u.byOwner[owner] == nil {
		u.byOwner[owner] = map[string]*upload{}
	}
	u.byOwner[owner][id] = begun
	return begun, nil
}

func (u *uploads) remove(owner, id string, over *upload) {
	over.draft.Discard()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byOwner[owner][id] == over {
		delete(u.byOwner[owner], id)
	}
}
