package harness

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// The system hands out no port in this range by itself, so one stays free while its server restarts.
const (
	lowestPort = 10_000
	portCount  = 20_000
)

// FreePort returns a TCP port on loopback that no other test is given until this one ends.
func FreePort(t testing.TB) int {
	t.Helper()
	return FreePorts(t, 1)
}

// FreePorts returns the first of n such ports in a row.
func FreePorts(t testing.TB, n int) int {
	t.Helper()
	for range 1000 {
		first := lowestPort + rand.IntN(portCount-n)
		locks, err := reservePorts(first, n)
		if err == nil {
			t.Cleanup(func() { closeAll(locks) })
			return first
		}
	}
	require.FailNow(t, "no port is free")
	return 0
}

// reservePorts reserves all of n ports in a row, or none.
func reservePorts(first, n int) (locks []io.Closer, err error) {
	for port := first; port < first+n; port++ {
		lock, err := reservePort(port)
		if err != nil {
			closeAll(locks)
			return nil, err
		}
		locks = append(locks, lock)
	}
	return locks, nil
}

// reservePort binds the UDP port of the same number as a lock on a TCP port. Unlike a counter or a file, that holds
// against every test process on the host, and is released when one dies.
func reservePort(port int) (lock io.Closer, err error) {
	loopback := net.IPv4(127, 0, 0, 1)
	lock, err = net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: port})
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	_ = listener.Close()
	return lock, nil
}

func closeAll(locks []io.Closer) {
	for _, lock := range locks {
		_ = lock.Close()
	}
}

func loopbackAddress(port int) string { return fmt.Sprint("127.0.0.1:", port) }
