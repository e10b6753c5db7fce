package process

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-sched/muster/proto/logv1"
)

// This link, beside the jobs' directories, has for its target the time at which the agent was last in touch. A link is
// replaced whole, and takes no room on a full disk.
const touchLink = "touch"

// Clock returns the time since this host started. It is the same in every process, is never set, and goes on while the
// host is suspended.
func Clock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(steadyClock, &now) // fails only for a clock that does not exist
	return time.Duration(now.Nano())
}

// Touch tells the supervisors when the agent was last in touch.
func (b *Backend) Touch(at time.Duration) error {
	link := filepath.Join(string(b.Store), touchLink)
	_ = os.Remove(link + ".new") // a crash may have left one
	if err := os.Symlink(strconv.FormatInt(int64(at), 10), link+".new"); err != nil {
		return err
	}
	return os.Rename(link+".new", link)
}

// checkLease stops the pods if their agent has been out of touch for too long, and kills them once their grace period
// has passed too, however late it finds that out. It returns when to check again.
func (s *supervisor) checkLease() <-chan time.Time {
	lease := time.Duration(s.piece.GetLeaseNanos())
	if lease == 0 {
		return nil
	}
	target, _ := os.Readlink(s.dir.Path("../../" + touchLink))
	touch, err := strconv.ParseInt(target, 10, 64)
	left := time.Duration(touch) + lease - Clock()
	if err != nil {
		left = 0
	}
	if left <= 0 {
		message := fmt.Sprintf("the agent of cluster %s was out of touch for %v", s.piece.GetCluster(), lease)
		s.stop(&logv1.Outcome{Reason: logv1.Outcome_ClusterLost, Message: message})
		left += time.Duration(s.piece.GetGraceNanos())
	}
	if left <= 0 {
		s.signal(syscall.SIGKILL)
		s.graceEnd = nil
		return nil
	}
	return time.After(min(left, time.Second)) // a timer stands still while the host is suspended
}
