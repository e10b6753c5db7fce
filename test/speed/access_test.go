package speed

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// An accessSite is three brokers with a cluster of real processes, and a simulated one for another user's jobs.
type accessSite struct {
	*harness.Trio
	agent *harness.Daemon
	other musterv1.AdminClient
}

func newAccessSite(b *testing.B) accessSite {
	r := harness.NewTrio(b)
	r.Site.Agent("c0", b.TempDir(), "--fleet", simulatedFleet(b, 1, 10)).Ready()
	agent := r.Site.Agent("east", b.TempDir()).Ready()
	return accessSite{Trio: r, agent: agent, other: r.Connect(r.As("other", "--role", "submitter").Config())}
}

// meanwhile does some work, and reports how long the other user's jobs take to start during that.
func (s accessSite) meanwhile(b *testing.B, work func()) {
	var (
		starts   []time.Duration
		starting sync.WaitGroup
	)
	done := make(chan struct{})
	starting.Go(func() {
		for {
			job := sleeper("", "1", 0)
			job.Cluster = "c0"
			starts = append(starts, timeToRunning(b, s.other, job))
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	work()
	close(done)
	starting.Wait()
	reportSpread(b, "other-", starts)
}

// BenchmarkWorkdir times `muster run` of a job that reads the end of a 100 MiB workdir: the first time, and the second. Then 100 tasks
// get another.
func BenchmarkWorkdir(b *testing.B) {
	const files, fileBytes = 100, 1 << 20
	s, folder := newAccessSite(b), b.TempDir()
	for i := range files {
		data := make([]byte, fileBytes)
		_, _ = rand.Read(data)
		require.NoError(b, os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), data, 0o600))
	}
	inUse := func(unit string) {
		began := time.Now()
		run := s.Command("run", "--cluster", "east", "--workdir", folder, "--", "wc", "-c", "99")
		output, err := run.StdoutPipe()
		require.NoError(b, err)
		require.NoError(b, run.Start())
		line, _ := bufio.NewReader(output).ReadString('\n')
		b.ReportMetric(time.Since(began).Seconds(), unit)
		require.NoError(b, run.Wait())
		require.Contains(b, line, fmt.Sprint(fileBytes))
	}
	s.meanwhile(b, func() { inUse("first-s") })
	time.Sleep(2 * time.Second) // The third broker may still be storing it.
	inUse("second-s")

	sent := func() float64 {
		return metric(s.User, s.Leader().GetAddress(), `muster_workdir_sent_bytes_total{cluster="east"}`)
	}
	before := sent()
	require.NoError(b, os.WriteFile(filepath.Join(folder, "0"), make([]byte, fileBytes), 0o600))
	s.Must("run", "--cluster", "east", "--workdir", folder, "--array", "100", "--", "test", "-s", "99")
	b.ReportMetric((sent()-before)/(files*fileBytes), "fetches/100tasks")
	b.ReportMetric(s.ByRole()[0].Memory("VmHWM"), "leader-MiB")
}

// BenchmarkKeystroke times from a key's going into `muster exec -i -t` until the pod's terminal has echoed it.
func BenchmarkKeystroke(b *testing.B) {
	s := newAccessSite(b)
	s.Must("run", "--name", "j", "--cluster", "east", "--detach", "sleep", "600")
	s.Await("j", musterv1.JobStatus_Running)
	exec := s.Command("exec", "j", "-i", "-t", "--", "sh", "-c", "echo ready; exec cat")
	terminal, err := pty.Start(exec)
	require.NoError(b, err)
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	line, _ := screen.ReadString('\n') // From now on this terminal is raw, and echoes nothing itself.
	require.Equal(b, "ready\r\n", line)
	times := make([]time.Duration, 500)
	for i := range times {
		time.Sleep(5 * time.Millisecond)
		began := time.Now()
		_, _ = io.WriteString(terminal, "x")
		_, err := screen.ReadByte()
		require.NoError(b, err)
		times[i] = time.Since(began)
	}
	reportSpread(b, "", times)
	s.end("j")
	_ = exec.Wait()
}

func (s accessSite) end(job string) {
	s.Must("cancel", "--now", job)
	s.Await(job, musterv1.JobStatus_Cancelled)
}

// floodScript is a server that sends zeros to each connection for as long as that takes them.
const floodScript = `
import socketserver
class Flood(socketserver.BaseRequestHandler):
    def handle(self):
        while True: self.request.sendall(bytes(1 << 20))
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Flood)
print(server.server_address[1])
server.serve_forever()`

// BenchmarkForward times 1 GiB through `muster port-forward`, beside 10 connections whose readers have stalled. It needs python3.
func BenchmarkForward(b *testing.B) {
	const bytes, stalled = 1 << 30, 10
	s, port := newAccessSite(b), ""
	s.Must("run", "--name", "j", "--cluster", "east", "--detach", "--", "python3", "-c", floodScript)
	harness.Eventually(b, "it listens", func() bool {
		port = strings.TrimSpace(s.Must("logs", "j"))
		return port != ""
	})
	address, forward := s.Forward("j", port)
	var conn net.Conn
	for range stalled + 1 {
		var err error
		conn, err = net.Dial("tcp", address)
		require.NoError(b, err)
		defer conn.Close()
	}
	s.meanwhile(b, func() {
		began := time.Now()
		_, err := io.CopyN(io.Discard, conn, bytes)
		require.NoError(b, err)
		b.ReportMetric((bytes>>20)/time.Since(began).Seconds(), "MiB/s")
	})
	for name, program := range map[string]*harness.Daemon{"leader": s.ByRole()[0].Daemon, "agent": s.agent, "cli": forward} {
		b.ReportMetric(program.Memory("VmHWM"), name+"-MiB")
	}
	s.end("j")
}
