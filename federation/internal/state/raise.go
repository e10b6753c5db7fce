package state

import "github.com/muster-sched/muster/internal/level"

// raise puts a higher feature level in force, and brings what is stored in line with its rules.
func (s *State) raise(to uint32) {
	from := s.Level
	if to <= from {
		return
	}
	s.Level = to
	if to > level.Supported {
		return // The broker halts.
	}
	s.cache = cache{}
	if from < level.BookedPods && level.BookedPods <= to {
		s.reviewAllClusters() // A node may have more pods booked than it takes.
	}
	if from < level.OfferedResources && level.OfferedResources <= to {
		s.relist(s.resourcesInUse())
	}
	if from < level.Accounting && level.Accounting <= to {
		s.beginAccounting()
	}
}
