package state

import "github.com/muster-sched/muster/internal/level"

// account follows the changes of one command. It adds the pieces that are gone to the hours, and has past use go on from what is
// held now. It is no part of store, since a restored snapshot has both already.
func (s *State) account(changes []Change) {
	if s.Level < level.Accounting {
		return
	}
	var accounts map[Pair]bool // by queue and owner
	for _, change := range changes {
		job := change.Allocated()
		if job == nil {
			continue
		}
		if job == change.Before {
			s.addHours(change)
		}
		if accounts == nil {
			accounts = map[Pair]bool{}
		}
		accounts[Pair{job.Queue, job.Owner}] = true
	}
	for account := range accounts { // Their order makes no difference.
		s.followUse(account.Group, account.Name)
	}
}

// beginAccounting counts the attempts that hold room from now on.
func (s *State) beginAccounting() {
	s.CountedFrom = s.Now
	for _, piece := range s.Pieces.keys() {
		job := s.Jobs.Get(piece.Job)
		s.followUse(job.Queue, job.Owner)
	}
}
