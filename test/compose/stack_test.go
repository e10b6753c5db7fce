//go:build compose

package compose

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// recordsFile is on the volume that the clusters share.
const recordsFile = "/records/pods"

var (
	brokerNames  = []string{"broker1", "broker2", "broker3"}
	clusterNames = []string{"east", "west", "north"}
)

// A stack is the containers of deploy/compose, and their admin.
type stack struct {
	harness.User
	project string
}

func newStack(t *testing.T) stack {
	project := fmt.Sprint("muster-harness-", os.Getpid())
	t.Setenv("COMPOSE_PROJECT_NAME", project)
	t.Setenv("MUSTER_PORTS", fmt.Sprint(harness.FreePort(t), harness.FreePort(t), harness.FreePort(t)))
	s := stack{harness.User{T: t, Dir: "bin/compose/" + project}, project}
	s.run("docker", "info")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.compose(append([]string{"logs", "--no-color", "--timestamps"}, slices.Concat(brokerNames, clusterNames)...)...))
		}
		s.compose("down")
		for _, kind := range []string{"container", "network", "volume", "image"} {
			require.NotContains(t, s.run("docker", kind, "ls"), project)
		}
	})
	s.compose("up")
	return s
}

func (s stack) run(program string, args ...string) string {
	s.T.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(s.T, err, "%s: %s", cmd.Args, &stderr)
	return string(out)
}

func (s stack) compose(args ...string) string { return s.run("deploy/compose/compose.sh", args...) }

func (s stack) container(service string) string {
	return strings.TrimSpace(s.run("docker", "ps", "--all", "--quiet",
		"--filter", "label=com.docker.compose.project="+s.project, "--filter", "label=com.docker.compose.service="+service))
}

// docker has a verb such as kill or pause act on services.
func (s stack) docker(verb string, services ...string) {
	args := []string{verb}
	for _, service := range services {
		args = append(args, s.container(service))
	}
	s.run("docker", args...)
}

func (s stack) wipe(service string) {
	s.run("docker", "rm", "--force", s.container(service))
	s.compose("up", "--detach", "--no-deps", service)
}

func (s stack) cutOff(service string) (reconnect func()) {
	network, container := s.project+"_backbone", s.container(service)
	s.run("docker", "network", "disconnect", network, container)
	return func() {
		s.run("docker", "network", "connect", "--alias", service, "--alias", service+".internal", network, container)
	}
}

func (s stack) leaderService() string {
	service, _, _ := strings.Cut(s.Leader().GetAddress(), ".")
	return service
}

// awaitWhole waits until every broker has its vote and every cluster is heard.
func (s stack) awaitWhole() {
	s.AwaitVoters(len(brokerNames))
	for _, name := range clusterNames {
		s.AwaitCluster(name, musterv1.ClusterStatus_Ready)
	}
}

// records returns all that witnesses have written.
func (s stack) records() string {
	archive := tar.NewReader(strings.NewReader(s.run("docker", "cp", s.container("east")+":"+recordsFile, "-")))
	_, err := archive.Next()
	require.NoError(s.T, err)
	data, err := io.ReadAll(archive)
	require.NoError(s.T, err)
	return string(data)
}
