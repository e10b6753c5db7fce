package process

import (
	"errors"
	"syscall"
)

// pieceProcesses reaches all the processes of a piece: by their pods' process groups, and by the piece's mark.
type pieceProcesses struct {
	mark   mark
	groups map[int]*group // the pods' process groups that may have members, by id
	// anyOrphans reports whether a process of any piece may have outlived its parent.
	anyOrphans func() bool
	// hasHadExec means that some processes may descend from no pod.
	hasHadExec bool
}

// A group is a pod's process group. Its id is that of the pod's first process, its leader.
type group struct{ leaderEnded bool }

func newPieceProcesses(m mark, anyOrphans func() bool) *pieceProcesses {
	return &pieceProcesses{mark: m, groups: map[int]*group{}, anyOrphans: anyOrphans}
}

// areSurelyGone reports whether it is known without a search that no process is left.
func (ps *pieceProcesses) areSurelyGone() bool {
	for _, g := range ps.groups {
		if !g.leaderEnded {
			return false
		}
	}
	return !ps.hasHadExec && !ps.anyOrphans()
}

// addGroup takes note of the group of a pod that has started.
func (ps *pieceProcesses) addGroup(id int) { ps.groups[id] = &group{} }

// killGroup kills what is left of a pod's group, and forgets the group.
func (ps *pieceProcesses) killGroup(id int) {
	if ps.groups[id] == nil {
		return
	}
	_ = syscall.Kill(-id, syscall.SIGKILL) // The group may have no members left.
	delete(ps.groups, id)
}

// noteLeaderEnded lets a group's other members go on, and forgets the group if it has none.
func (ps *pieceProcesses) noteLeaderEnded(id int) {
	g := ps.groups[id]
	if g == nil {
		return
	}
	g.leaderEnded = true
	if err := syscall.Kill(-id, 0); err != nil {
		delete(ps.groups, id)
	}
}

// anyMarked reports whether a process with the piece's mark still lives.
func (ps *pieceProcesses) anyMarked() bool {
	return !ps.areSurelyGone() && len(ps.mark.processes()) > 0
}

// signal reaches each process once: by its group, or else by its mark.
func (ps *pieceProcesses) signal(sig syscall.Signal) {
	if ps.areSurelyGone() {
		return
	}
	ps.forgetReusedGroups()
	for _, p := range ps.mark.processes() {
		id, err := syscall.Getpgid(p.pid)
		if err == nil && ps.groups[id] == nil {
			p.signal(sig)
		}
	}
	ps.signalGroups(sig)
}

// killAll kills all the processes, and returns when those that have the mark are gone.
func (ps *pieceProcesses) killAll() {
	if ps.areSurelyGone() {
		return
	}
	ps.forgetReusedGroups()
	ps.signalGroups(syscall.SIGKILL)
	ps.mark.killAll()
}

func (ps *pieceProcesses) signalGroups(sig syscall.Signal) {
	for id := range ps.groups {
		_ = syscall.Kill(-id, sig) // The group may have no members left.
	}
}

// forgetReusedGroups keeps signals from unrelated processes. In a long grace period a group may empty, and its id pass to
// a new process. No process gets the id of a group that has members, so a process with an ended leader's id shows that
// this has happened.
func (ps *pieceProcesses) forgetReusedGroups() {
	for id, g := range ps.groups {
		if !g.leaderEnded {
			continue
		}
		if err := syscall.Kill(id, 0); !errors.Is(err, syscall.ESRCH) {
			delete(ps.groups, id)
		}
	}
}
