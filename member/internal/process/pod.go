package process

import (
	"os"
	"slices"
	"strings"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
)

// inherited returns the part of the agent's environment that pods see. It is a list of what is allowed, since there
// is no telling which other variables hold credentials.
func inherited() []string {
	env := []string{}
	for _, name := range []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// environment returns a pod's own variables. Of two with one name, the later counts.
func environment(p pod.Pod, piece *busv1.Piece) []string {
	env := slices.Concat(p.Identity(piece), p.Addresses(piece), []string{markOf(piece).variable, "CUDA_VISIBLE_DEVICES=" + strings.Join(p.Devices, ",")})
	for name, value := range p.Set.GetEnv() {
		env = append(env, name+"="+value)
	}
	return env
}
