package harness

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
)

// DriveShell uses an sh at the other end of a terminal as a person would, and leaves it with the code 5.
func (t Terminal) DriveShell() {
	t.T.Helper()
	t.Says(`[$#] `)
	t.Type("echo $((6 * 7)) on $(tty)\r")
	t.Says(`42 on /dev/\S+\r\n`)
	t.awaitSize(24, 80)
	t.Resize(50, 132)
	t.awaitSize(50, 132)
	t.Type("sh -c 'echo sleeping $((1 + 1)); exec sleep 600'\r")
	t.Says("sleeping 2")
	t.Type("\x03")
	t.Says(`sleeping 2(?s:.*)[$#] `)
	t.Type("echo status $?; exit 5\r")
	require.Contains(t.T, t.Wrote(), "status 130")
	require.Equal(t.T, 5, t.Cmd.ProcessState.ExitCode())
}

// awaitSize asks a shell for the size of its terminal, until that is the given one.
func (t Terminal) awaitSize(rows, columns int) {
	Eventually(t.T, "the shell has the terminal's size", func() bool {
		asked := time.Now().UnixNano()
		t.Type(fmt.Sprintf("echo %d is $(stty size).\r", asked))
		return t.Says(fmt.Sprintf(`%d is ([\d ]*)\.`, asked)) == fmt.Sprint(rows, columns)
	})
}
