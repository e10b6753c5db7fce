package harness

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFreePortCanBeServedAndIsNotGivenTwice(t *testing.T) {
	first := FreePorts(t, 2)
	for _, port := range []int{first, first + 1} {
		_, err := reservePort(port)
		require.Error(t, err)
		listener, err := net.Listen("tcp", loopbackAddress(port))
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}
}
