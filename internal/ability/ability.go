// Package ability says what agents can do, and what pods need of them. The scheduler places by that, and knows no backend
// by name.
//
// An agent states its abilities with every heartbeat. They follow from its backend and from its version: a job that uses
// something which older agents would get wrong needs a new ability, and so never reaches those.
package ability

import (
	"math/bits"
	"slices"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Set has a bit for each logv1.Abilities_Ability.
type Set uint64

// These are the abilities, each as a Set of one.
const (
	HostCommands     Set = 1 << logv1.Abilities_HostCommands
	Images           Set = 1 << logv1.Abilities_Images
	DefaultNetwork   Set = 1 << logv1.Abilities_DefaultNetwork
	PodOptions       Set = 1 << logv1.Abilities_PodOptions
	HostPaths        Set = 1 << logv1.Abilities_HostPaths
	Capabilities     Set = 1 << logv1.Abilities_Capabilities
	Sandbox          Set = 1 << logv1.Abilities_Sandbox
	Events           Set = 1 << logv1.Abilities_Events
	DynamicResources Set = 1 << logv1.Abilities_DynamicResources
	GraceCuts        Set = 1 << logv1.Abilities_GraceCuts
	Tasks            Set = 1 << logv1.Abilities_Tasks
	Launchers        Set = 1 << logv1.Abilities_Launchers
	Chdir            Set = 1 << logv1.Abilities_Chdir
	Workdirs         Set = 1 << logv1.Abilities_Workdirs
	Exec             Set = 1 << logv1.Abilities_Exec
	PortForward      Set = 1 << logv1.Abilities_PortForward
)

// AnyBackend is what every agent of this version can do.
const AnyBackend = Tasks | Launchers | Chdir

// Simulated is what the agent of a simulated cluster can do.
const Simulated = AnyBackend | HostCommands | Images | DefaultNetwork | PodOptions | HostPaths | Capabilities | Sandbox | GraceCuts | Workdirs

// Assumed returns what an agent of the first release can do, since such an agent states nothing. It is part of the stored
// format, and never changes. The empty backend is that of a cluster which no agent has joined.
func Assumed(backend string) Set {
	switch backend {
	case "":
		return HostCommands
	case "process":
		return HostCommands | DefaultNetwork
	case "kubernetes":
		return Images
	case "simulated":
		return HostCommands | Images | DefaultNetwork
	}
	return 0
}

// Of returns the abilities that an agent has stated or, if stated is nil, those that are assumed of its backend.
func Of(backend string, stated *logv1.Abilities) Set {
	if stated == nil {
		return Assumed(backend)
	}
	return KnownAt(level.Supported, stated)
}

// KnownAt returns the stated abilities that a feature level knows. It drops the others, since an agent may be newer than
// the brokers.
func KnownAt(inForce uint32, stated *logv1.Abilities) Set {
	// The first abilities count at every level, even before the log may hold them.
	highest := max(inForce, level.Abilities)
	var known Set
	for _, a := range stated.GetAll() {
		if a != logv1.Abilities_Unknown && level.OfValue(a) <= highest {
			known |= 1 << a
		}
	}
	return known
}

// Needed returns what it takes to run a set's pods, but for its overlay.
func Needed(set *musterv1.PodSet) Set {
	if set.GetImage() != "" {
		return Images
	}
	return HostCommands
}

// NeededByJob returns what it takes to run any of a job's pods.
func NeededByJob(job *musterv1.Job) (needs Set) {
	if job.GetArray() != nil {
		needs |= Tasks
	}
	if slices.ContainsFunc(job.GetPodSets(), (*musterv1.PodSet).GetEndsJob) {
		needs |= Launchers
	}
	if slices.ContainsFunc(job.GetPodSets(), func(set *musterv1.PodSet) bool { return set.GetChdir() != "" }) {
		needs |= Chdir
	}
	if job.GetWorkdir() != "" {
		needs |= Workdirs
	}
	if job.GetInteractive() != "" {
		needs |= Exec
	}
	return needs
}

// ForOptions returns what it takes to run an overlay that has options, among them some privileges.
func ForOptions(privileges []*logv1.Privilege) Set {
	needs := PodOptions
	for _, p := range privileges {
		if p.GetKind() == logv1.Privilege_HostPath {
			needs |= HostPaths
		}
		if p.GetKind() == logv1.Privilege_Capability {
			needs |= Capabilities
		}
	}
	return needs
}

// Has reports whether s holds all of the others.
func (s Set) Has(others Set) bool { return s&others == others }

// Without returns s less the others.
func (s Set) Without(others Set) Set { return s &^ others }

// Message returns s as the bus and the log hold it, with the abilities in the order of their numbers.
func (s Set) Message() *logv1.Abilities {
	m := new(logv1.Abilities)
	for s != 0 {
		lowest := bits.TrailingZeros64(uint64(s))
		m.All = append(m.All, logv1.Abilities_Ability(lowest))
		s = s.Without(1 << lowest)
	}
	return m
}

// Names returns the names of the abilities in s, for the API.
func (s Set) Names() (names []string) {
	for _, a := range s.Message().GetAll() {
		names = append(names, a.String())
	}
	return names
}
