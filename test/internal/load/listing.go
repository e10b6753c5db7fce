package load

import (
	"context"
	"maps"
	"slices"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A listing is the jobs of one queue and those below it, and all queues and nodes. It takes several calls, and the log
// moves on between them.
type listing struct {
	check.State
	// jobsConsistent means that the room which the jobs hold is that of one point of the log.
	jobsConsistent bool
	// allConsistent means that what the queues and nodes use is of that same point.
	allConsistent bool
}

// list reads the jobs both before and after the queues and nodes. A job's attempt only rises, and a pod that is gone
// stays so. So if both readings show the same placements, none has changed in between, and everything was read under
// those. Otherwise the jobs are still consistent among themselves if they came in one page.
func list(ctx context.Context, api musterv1.AdminClient, queue string) (listing, error) {
	before, _, err := listJobs(ctx, api, queue, true)
	if err != nil {
		return listing{}, err
	}
	queues, _, err := allPages(func(token string) (page[*musterv1.Queue], error) {
		return api.ListQueues(ctx, &musterv1.ListRequest{PageToken: token})
	})
	if err != nil {
		return listing{}, err
	}
	nodes, _, err := allPages(func(token string) (page[*musterv1.Node], error) {
		return api.ListNodes(ctx, &musterv1.ListRequest{PageToken: token})
	})
	if err != nil {
		return listing{}, err
	}
	after, pages, err := listJobs(ctx, api, queue, true)
	if err != nil {
		return listing{}, err
	}
	arrays, _, err := listJobs(ctx, api, queue, false)
	if err != nil {
		return listing{}, err
	}
	arrays = slices.DeleteFunc(arrays, func(job *musterv1.Job) bool { return job.GetArray() == nil })
	unchanged := maps.Equal(placements(before), placements(after))
	return listing{
		State:          check.State{Jobs: after, Arrays: arrays, Queues: queues, Nodes: nodes},
		jobsConsistent: unchanged || pages == 1,
		allConsistent:  unchanged,
	}, nil
}

func listJobs(ctx context.Context, api musterv1.AdminClient, queue string, asTasks bool) (jobs []*musterv1.Job, pages int, err error) {
	return allPages(func(token string) (page[*musterv1.Job], error) {
		return api.ListJobs(ctx, &musterv1.ListJobsRequest{Selector: &musterv1.JobSelector{Queue: queue}, Tasks: asTasks, PageToken: token})
	})
}

// A page is the answer to a call that lists.
type page[Item any] interface {
	GetItems() []Item
	GetNextPageToken() string
}

func allPages[Item any](get func(token string) (page[Item], error)) (items []Item, pages int, err error) {
	token := ""
	for {
		answer, err := get(token)
		if err != nil {
			return nil, 0, err
		}
		items = append(items, answer.GetItems()...)
		pages++
		token = answer.GetNextPageToken()
		if token == "" {
			return items, pages, nil
		}
	}
}

// A placement is a job's latest attempt, and how many of its pods still hold room.
type placement struct {
	attempt int32
	holding int
}

// placements returns those of the jobs that have ever been placed, by id.
func placements(jobs []*musterv1.Job) map[string]placement {
	all := map[string]placement{}
	for _, job := range jobs {
		status := job.GetStatus()
		if status.GetAttempt() > 0 {
			all[status.GetId()] = placement{attempt: status.GetAttempt(), holding: podsHoldingRoom(job)}
		}
	}
	return all
}

func podsHoldingRoom(job *musterv1.Job) (n int) {
	for _, pod := range job.GetStatus().GetPods() {
		if !pod.GetGone() {
			n++
		}
	}
	return n
}
