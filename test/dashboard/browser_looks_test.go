//go:build browser

package dashboard

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

const screenshots = "bin/screenshots"

// shoot saves pictures of a page for a person to look at, and requires that it fits the window.
func (b browser) shoot(name, path string) {
	require.NoError(b.t, os.MkdirAll(screenshots, 0o755))
	b.open(path)
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"light", "light", 1280}, {"dark", "dark", 1280}, {"narrow", "light", 390}} {
		b.do(chromedp.EmulateViewport(look.width, 600), chromedp.Func(func(ctx context.Context, t *chromedp.Target) error {
			scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: look.scheme}
			_, err := cdp.Call(ctx, t, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}})
			return err
		}))
		picture, err := chromedp.Run(b.tab(), chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(fmt.Sprintf("%s/%s-%s.png", screenshots, name, look.name), picture, 0o644))
		require.Equal(b.t, "true", b.value("document.documentElement.scrollWidth <= innerWidth"), "%s is too wide when %s", path, look.name)
	}
}

func (b browser) shootLists(prefix string) {
	for name, path := range map[string]string{"fleet": "/", "queues": "/queues", "jobs": "/jobs", "calendar": "/calendar", "usage": "/usage"} {
		b.shoot(prefix+name, path)
	}
}

func TestBrowserLooksAtEmptyPages(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	harness.NewSite(t).Broker(u).Ready()
	b := newBrowser(u)
	b.shootLists("empty-")
	b.shoot("empty-job", "/jobs/none")
	b.shoot("empty-signin", "/signin")
}

func TestBrowserLooksAtTrouble(t *testing.T) {
	t.Parallel()
	u, s := harness.NewUser(t), harness.NewSite(t)
	s.Broker(u).Ready()
	s.Agent("big", t.TempDir(), "--fleet", harness.Write(t, "fleet.yaml", "{kind: Cluster, name: big, backend: simulated, nodes: [{count: 1000, resources: {cpu: 2}}]}")).Ready()
	east, long := s.Agent("east", t.TempDir()).Ready(), strings.Repeat("w", 60)
	u.Apply("{kind: Queue, guarantee: {cpu: 9999}, name: "+long+"}", harness.Script(long, 2700, "true", "queue: "+long, "labels: {"+long+": "+long+"}"))
	east.Stop(syscall.SIGKILL)
	b := newBrowser(u)
	b.sees("#cluster-east", "Silent")
	b.shootLists("trouble-")
	b.shoot("trouble-job", "/jobs/"+long)
}

const busyFleet = `
- {kind: Cluster, name: oregon, backend: simulated, labels: {region: us}, nodes: [{count: 160, gpuModel: h100, resources: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}}]}
- {kind: Cluster, name: frankfurt, backend: simulated, labels: {region: eu}, nodes: [{count: 96, gpuModel: a100, resources: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}}]}
- {kind: Cluster, name: lab, backend: process, labels: {site: lab}, nodes: [{count: 24, gpuModel: l40s, resources: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 2}}]}
- {kind: Queue, name: research.language, guarantee: {nvidia.com/gpu: 640}, clusters: {oregon: {guarantee: {nvidia.com/gpu: 512}}}}
- {kind: Queue, name: research.vision, guarantee: {nvidia.com/gpu: 384}, max: {nvidia.com/gpu: 448}}
- {kind: Queue, name: product.ranking, guarantee: {nvidia.com/gpu: 256}}
- {kind: Queue, name: product.speech, guarantee: {nvidia.com/gpu: 192}, max: {nvidia.com/gpu: 256}, protected: true}
- {kind: Queue, name: analytics, guarantee: {nvidia.com/gpu: 64}}
`

const busyCalendar = `
- {kind: Reservation, name: nightly-retrain, queue: product.ranking, arrival: +5h, deadline: +11h, period: 24h, until: +700h, stages: [{count: 16, resources: {nvidia.com/gpu: 8}, duration: 5h}]}
- {kind: Reservation, name: paper-deadline, queue: research.vision, arrival: +50h, deadline: +120h, stages: [{count: 32, resources: {nvidia.com/gpu: 8}, duration: 48h}]}
- {kind: Reservation, name: workshop, queue: analytics, deadline: +12h, stages: [{count: 4, resources: {nvidia.com/gpu: 8}, duration: 9h}]}
`

func TestBrowserLooksAtBusyPages(t *testing.T) {
	u := harness.NewDev(t, "--half-life", "10s", "--fleet", harness.Write(t, "fleet.yaml", busyFleet))
	u.Apply(busyCalendar)
	nodes := new(musterv1.ListNodesResponse)
	u.Get(nodes, "nodes")
	for _, node := range nodes.GetItems()[70:72] {
		u.Must("cordon", node.GetCluster()+"/"+node.GetName())
	}
	training := func(name, queue, region string, pods, gpus int) string {
		return fmt.Sprintf("{kind: Job, name: %s, queue: %s, timeLimit: 6h, clusterSelector: {region: %s}, labels: {project: atlas}, podSets: [{name: worker, count: %d, "+
			"resources: {cpu: %d, memory: %dGi, nvidia.com/gpu: %d}, image: example/trainer:1, command: [python, train.py, --config, %[1]s.yaml]}]}", name, queue, region, pods, 9*gpus, 56*gpus, gpus)
	}
	docs := []string{training("pretrain-13b", "research.language", "us", 96, 8), training("segmenter", "research.vision", "eu", 48, 8)}
	for i := range 12 {
		docs = append(docs, training(fmt.Sprint("ranker-", i), "product.ranking", []string{"us", "eu"}[i%2], 3+i%5, 5+i%3), training(fmt.Sprint("decoder-", i), "product.speech", "us", 2, 5))
	}
	ci := u.As("team-ci", "--role", "submitter")
	ci.Apply(docs...)
	ci.Await("segmenter", musterv1.JobStatus_Running)

	const lab = "queue: analytics, clusterSelector: {site: lab}"
	ci.Apply("{kind: Job, name: evaluate, "+lab+", podSets: [{count: 13, resources: {cpu: 12, memory: 40Gi, nvidia.com/gpu: 1}, gpuModels: [l40s, a100], env: {SPLIT: test}, "+
		`command: [sh, -c, 'for i in $(seq 40); do echo "shard $i of 40: accuracy 0.9$i"; done; exec sleep 600']}]}`,
		harness.Script("export", 2, "echo cannot open weights.bin; exit 3", lab, "retries: 1"), harness.Script("checksum", 1, "true", lab),
		training("detector", "research.vision", "eu", 16, 8), training("pretrain-70b", "research.language", "us", 64, 8))
	ci.Apply(harness.Script("sweep", 1, "test $((MUSTER_TASK % 17)) != 5 && sleep $((MUSTER_TASK / 60 * 600))", lab, "array: {count: 300, parallel: 12}"),
		harness.Script("summary", 1, "true", lab, "after: [checksum]", "afterAny: [sweep]"))
	ci.Await("sweep:71", musterv1.JobStatus_Running)
	ci.Await("export", musterv1.JobStatus_Failed)
	ci.Await("evaluate", musterv1.JobStatus_Running)

	b := newBrowser(u)
	b.shootLists("busy-")
	b.shoot("busy-model", "/queues?model=h100")
	for name, job := range map[string]string{"running": "evaluate", "waiting": "detector", "failed": "export", "array": "sweep", "dependant": "summary"} {
		b.shoot("busy-"+name, "/jobs/"+ci.Status(job).GetId())
	}
}
