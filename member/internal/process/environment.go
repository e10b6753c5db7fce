package process

import (
	"os"
	"slices"
	"strings"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
)

// inheritedNames are the agent's variables that pods see. It is a list of what is allowed, since there is no telling
// which other variables hold credentials.
var inheritedNames = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH",
}

// inheritedEnvironment returns the part of the agent's environment that a supervisor gets, and passes on to its pods.
func inheritedEnvironment() []string {
	env := []string{} // With nil, package exec would pass on the whole environment.
	for _, name := range inheritedNames {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// podEnvironment returns a pod's own variables. Of two with one name, the later counts.
func podEnvironment(p pod.Pod, piece *busv1.Piece) []string {
	env := slices.Concat(p.Identity(piece), p.Addresses(piece))
	env = append(env, markOf(piece).variable, "CUDA_VISIBLE_DEVICES="+strings.Join(p.Devices, ","))
	workdir := copyOf(piece.GetScratch(), p)
	if workdir != "" {
		env = append(env, "MUSTER_WORKDIR="+workdir)
	}
	if folder := p.Folder(workdir); folder != "" {
		env = append(env, "PWD="+folder)
	}
	for name, value := range p.Set.GetEnv() {
		env = append(env, name+"="+value)
	}
	return env
}
