package state

// This file has the two things that level 1 records in its own way: it stores words where later levels store causes, and it
// lists resources in the order in which anybody names them. Package level1 has the rest of that level's rules.

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// storedRefusal returns a refusal as the level in force stores it. The refusal may be nil.
func (v *View) storedRefusal(refusal *musterv1.Refusal) *musterv1.Refusal {
	if refusal != nil && v.Level < level.Codes {
		cause.Worded(refusal).Cause = nil
	}
	return refusal
}

// outcome returns why Apply stops an attempt, as the level in force stores that.
func (v *View) outcome(reason logv1.Outcome_Reason, why *musterv1.Cause) *logv1.Outcome {
	if v.Level < level.Codes {
		return &logv1.Outcome{Reason: reason, Message: cause.Words(why)}
	}
	return &logv1.Outcome{Reason: reason, Cause: why}
}

// loss returns why a series lost its room, as the level in force stores that.
func (v *View) loss(why *musterv1.Cause) Loss {
	if v.Level < level.Codes {
		return Loss{Message: cause.Words(why)}
	}
	return Loss{Cause: why}
}

// withFirstSeen returns a list of resources with those added that some quantities are the first to name. From level 2 on it
// adds none: see State.define.
func (v *View) withFirstSeen(names resource.Names, field string, all ...map[string]string) (resource.Names, *musterv1.Refusal) {
	if v.Level >= level.OfferedResources {
		return names, nil
	}
	for _, quantities := range all {
		for _, name := range slices.Sorted(maps.Keys(quantities)) {
			if slices.Contains(names, name) {
				continue
			}
			if len(names) == resource.MaxNames {
				return nil, tooManyResources(field, name)
			}
			names = append(slices.Clip(names), name)
		}
	}
	return names, nil
}

// addFirstSeen is withFirstSeen for the state's own list.
func (s *State) addFirstSeen(field string, all ...map[string]string) *musterv1.Refusal {
	names, refusal := s.withFirstSeen(s.Resources, field, all...)
	if refusal == nil {
		s.Resources = names
	}
	return refusal
}
