package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file checks where a job's pods start, and what they are connected to.

// folders leaves the form of the workdir to the API, since a client checks a file while that still has a path.
func (c *checker) folders(job *musterv1.Job) {
	for i, set := range job.GetPodSets() {
		field, folder := fmt.Sprintf("podSets[%d].chdir", i), set.GetChdir()
		switch {
		case strings.ContainsRune(folder, 0):
			c.fail(field, "%q is no folder; use no NUL character", folder)
		case folder == "" || strings.HasPrefix(folder, "/"):
		case strings.HasPrefix(folder, "~"):
			c.fail(field, "%q is not expanded, since the pod's home may be another; give the whole path", folder)
		case job.GetWorkdir() == "":
			c.fail(field, "%q is relative, and the job has no workdir for it to be in; give the whole path, or a workdir", folder)
		case slices.Contains(strings.Split(folder, "/"), ".."):
			c.fail(field, `%q may lead out of the workdir; write it without ".."`, folder)
		}
	}
}

func (c *checker) interactive(job *musterv1.Job) {
	switch {
	case job.GetInteractive() == "":
	case job.GetInteractive() != musterv1.InteractiveStdin && job.GetInteractive() != musterv1.InteractiveTerminal:
		c.fail("interactive", "%.64q is not a kind of session; write stdin or terminal", job.GetInteractive())
	case job.GetArray() != nil:
		c.fail("interactive", "an array has many tasks, and a session has one; run it without one of the two")
	case job.GetRetries() > 0:
		c.fail("retries", "an interactive job ends with its session, and is not tried again; remove them")
	case len(job.GetPodSets()) > 0 && len(job.GetPodSets()[0].GetCommand()) == 0:
		c.fail("podSets[0].command", "is missing; an interactive job needs one, such as bash")
	}
}
