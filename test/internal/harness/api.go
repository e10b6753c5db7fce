package harness

import (
	"context"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Config returns what the user's client.yaml holds now.
func (u User) Config() (cfg client.Config) {
	u.T.Helper()
	require.NoError(u.T, yaml.Unmarshal([]byte(Read(u.configFile())), &cfg))
	return cfg
}

// Connect returns a Go client of this tree's, which is closed when the test ends.
func (u User) Connect(cfg client.Config) musterv1.AdminClient {
	u.T.Helper()
	api, err := client.New(cfg)
	require.NoError(u.T, err)
	u.T.Cleanup(func() { _ = api.Close() })
	return api
}

// Applying returns the request that submits jobs.
func Applying(jobs ...*musterv1.Job) *musterv1.ApplyRequest {
	request := new(musterv1.ApplyRequest)
	for _, job := range jobs {
		request.Documents = append(request.Documents, &musterv1.Document{Kind: &musterv1.Document_Job{Job: job}})
	}
	return request
}

// SetPriority applies a queue that has only a priority. It is the simplest write that can be read back.
func SetPriority(ctx context.Context, api musterv1.AdminClient, queue string, priority int32) error {
	doc := &musterv1.Document{Kind: &musterv1.Document_Queue{Queue: &musterv1.Queue{Name: queue, Priority: priority}}}
	_, err := api.Apply(ctx, &musterv1.ApplyRequest{Documents: []*musterv1.Document{doc}})
	return err
}
