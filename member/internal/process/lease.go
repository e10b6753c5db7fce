package process

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/muster-sched/muster/proto/busv1"

	"golang.org/x/sys/unix"

	"github.com/muster-sched/muster/proto/logv1"
)

// touchLink is a symbolic link beside the jobs' directories. Its target is the time, by Clock, at which the agent was last
// in touch with a leader. Unlike a file, a link is replaced whole and takes no room on a full disk.
const touchLink = "touch"

// A supervisor checks its lease at least this often, since a timer stands still while the host is suspended.
const leaseCheckInterval = time.Second

// Clock returns the time since this host started. It is the same in every process, is never set, and goes on while the
// host is suspended.
func Clock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(steadyClock, &now) // This fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}

// Touch tells the supervisors when the agent was last in touch.
func (b *Backend) Touch(at time.Duration) error {
	link := filepath.Join(string(b.Store), touchLink)
	draft := link + ".new"
	_ = os.Remove(draft) // A crash may have left a draft behind.
	if err := os.Symlink(strconv.FormatInt(int64(at), 10), draft); err != nil {
		return err
	}
	return os.Rename(draft, link)
}

// leaseLeft returns how long a lease still lasts, which is negative once it has run out. If the time of the agent's last
// touch cannot be read, the lease runs out at this moment.
func (d pieceDir) leaseLeft(lease time.Duration) time.Duration {
	target, _ := os.Readlink(d.Path("../../" + touchLink)) // After an error the target is empty, and does not parse.
	touched, err := strconv.ParseInt(target, 10, 64)
	if err != nil {
		return 0
	}
	return time.Duration(touched) + lease - Clock()
}

// hasOutstayedLease reports whether a piece's supervisor should have killed its pods a while ago. The agent then does that, in case
// the supervisor has stalled.
func (d pieceDir) hasOutstayedLease(piece *busv1.Piece) bool {
	lease := time.Duration(piece.GetLeaseNanos())
	return lease > 0 && d.leaseLeft(lease)+time.Duration(piece.GetGraceNanos())+leaseCheckInterval < 0
}

// checkLease stops the pods if their agent has been out of touch for too long. It kills them once their grace period has
// passed too, however late it finds that out. The channel says when to check again, and is nil if there is no need.
func (s *supervision) checkLease() <-chan time.Time {
	lease := time.Duration(s.piece.GetLeaseNanos())
	if lease == 0 {
		return nil
	}
	leaseLeft := s.dir.leaseLeft(lease)
	if leaseLeft > 0 {
		return time.After(min(leaseLeft, leaseCheckInterval))
	}
	message := fmt.Sprintf("the agent of cluster %s was out of touch for %v", s.piece.GetCluster(), lease)
	s.stop(&logv1.Outcome{Reason: logv1.Outcome_ClusterLost, Message: message})

	graceLeft := leaseLeft + time.Duration(s.piece.GetGraceNanos())
	if graceLeft > 0 {
		return time.After(min(graceLeft, leaseCheckInterval))
	}
	s.endGracePeriod()
	return nil
}
