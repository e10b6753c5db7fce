package speed

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/member"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// metric returns the sum of the series of one name, of the broker at an address.
func metric(admin harness.User, address, name string) (sum float64) {
	request, err := http.NewRequestWithContext(admin.T.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	require.NoError(admin.T, err)
	request.Header.Set("Authorization", "Bearer "+admin.Config().Token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(admin.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(admin.T, err)
	for _, match := range regexp.MustCompile(`(?m)^`+name+` (\S+)$`).FindAllSubmatch(text, -1) {
		value, err := strconv.ParseFloat(string(match[1]), 64)
		require.NoError(admin.T, err)
		sum += value
	}
	return sum
}

// simulate runs the agents of clusters c0, c1 and so on in this process, which has less to pay for each than a program.
// Each cluster has so many nodes, and each node the resources.
func simulate(s harness.Site, clusters int, nodes int32, resources map[string]string) {
	ctx, stop := context.WithCancel(s.T.Context())
	var running sync.WaitGroup
	dir := s.T.TempDir()
	s.T.Cleanup(func() {
		stop()
		running.Wait()
	})
	for i := range clusters {
		group := &musterv1.NodeGroup{Count: &nodes, Resources: resources}
		cluster := &musterv1.Cluster{Name: fmt.Sprint("c", i), Backend: federation.Simulated, Nodes: []*musterv1.NodeGroup{group}}
		joined := make(chan struct{})
		cfg := member.Config{
			Dir: filepath.Join(dir, cluster.GetName()), NATS: s.NATS, Cluster: cluster,
			Joined: func() { close(joined) }, Log: slog.New(slog.DiscardHandler),
		}
		running.Go(func() { assert.NoError(s.T, member.Run(ctx, cfg)) })
		select {
		case <-joined:
		case <-time.After(harness.Patience):
			require.FailNow(s.T, "an agent does not join", cluster.GetName())
		}
	}
}
