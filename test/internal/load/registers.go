package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// A register is either a queue, whose value is its priority, or a job. One that does not exist has the value absent.
const (
	absent    = 0
	jobExists = 1
)

// accessRegister makes one random read or write, and notes it in the history.
func (l *Load) accessRegister(ctx context.Context, api musterv1.AdminClient) {
	queue := fmt.Sprint(l.cfg.Name, "-register", rand.IntN(3))
	latestJob := l.jobName(fmt.Sprint(l.submitted.Load()))
	called := time.Now()
	switch rand.IntN(3) {
	case 0:
		value := l.lastValue.Add(1)
		err := harness.SetPriority(ctx, api, queue, value)
		l.history.write(queue, value, called, err)
	case 1:
		value, err := readQueue(ctx, api, queue)
		l.history.read(queue, value, called, err)
	default:
		value, err := readJob(ctx, api, latestJob)
		l.history.read(latestJob, value, called, err)
	}
}

func readQueue(ctx context.Context, api musterv1.AdminClient, name string) (int32, error) {
	queues, err := api.ListQueues(ctx, &musterv1.ListRequest{Name: name})
	if status.Code(err) == codes.NotFound {
		return absent, nil
	}
	if err != nil {
		return 0, err
	}
	return queues.GetItems()[0].GetPriority(), nil
}

func readJob(ctx context.Context, api musterv1.AdminClient, name string) (int32, error) {
	_, err := api.ListJobs(ctx, &musterv1.ListJobsRequest{Selector: &musterv1.JobSelector{Jobs: []string{name}}})
	if status.Code(err) == codes.NotFound {
		return absent, nil
	}
	return jobExists, err
}
