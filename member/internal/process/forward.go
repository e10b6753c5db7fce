package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	sockets "github.com/shirou/gopsutil/v4/net"
	processes "github.com/shirou/gopsutil/v4/process"
)

// forward carries a connection to a port on which a pod listens. Other pods and programs share the host, and their ports are out of bounds.
func forward(session *socketSession, live *livePod, m mark) error {
	ctx, end := context.WithCancelCause(live.life)
	defer end(nil)
	defer context.AfterFunc(session.life, func() { end(nil) })()

	address, err := live.listener(ctx, session.GetPort(), m)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	// The port may have passed to another program meanwhile. A server that takes one connection may also have closed it.
	if _, err := live.listener(ctx, session.GetPort(), m); err != nil && !errors.Is(err, errNoListener) {
		return err
	}
	return session.Forward(ctx, conn, func() { _ = conn.(*net.TCPConn).CloseWrite() }) //nolint:forcetypeassert // It is a TCP connection.
}

var errNoListener = errors.New("nothing listens")

// listener returns an address at which the pod listens on a port. It fails if any other process listens on that port too.
func (p *livePod) listener(ctx context.Context, port int32, m mark) (address string, _ error) {
	all, err := sockets.ConnectionsWithoutUidsWithContext(ctx, "tcp")
	if err != nil {
		return "", err
	}
	for _, socket := range all {
		if socket.Status != "LISTEN" || socket.Laddr.Port != uint32(port) {
			continue
		}
		if !p.has(ctx, socket.Pid, m) {
			return "", fmt.Errorf("a process that is not the pod's listens on port %d, and a forward reaches only the pod's own", port)
		}
		host := socket.Laddr.IP
		if ip := net.ParseIP(host); ip == nil || ip.IsUnspecified() {
			host = "localhost"
		}
		address = net.JoinHostPort(host, strconv.Itoa(int(port)))
	}
	if address == "" {
		return "", fmt.Errorf("%w on port %d", errNoListener, port)
	}
	return address, nil
}

// has reports whether a process, or one of its ancestors, is in the pod's process group or has the pod's variables.
func (p *livePod) has(ctx context.Context, pid int32, m mark) bool {
	rank := fmt.Appendf(nil, "\x00RANK=%d\x00", p.Rank)
	for pid > 1 {
		group, _ := syscall.Getpgid(int(pid)) // A process that has ended is in none.
		if group == p.pid || m.isOn(int(pid)) && bytes.Contains(readProc(int(pid), "environ"), rank) {
			return true
		}
		var err error
		if pid, err = (&processes.Process{Pid: pid}).PpidWithContext(ctx); err != nil {
			return false
		}
	}
	return false
}
