package pod

import (
	"math"
	"regexp"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// missingFile matches what shells, container runtimes and Python say of a program or a file that is not there.
var missingFile = regexp.MustCompile(`(?i)no such file|not found in \$PATH|: (command )?not found\r?\n|No module named`)

// MayLackFiles reports whether a pod has failed that was given no folder of its owner's.
func (p Pod) MayLackFiles(piece *busv1.Piece, outcome *logv1.Outcome) bool {
	return outcome.GetReason() == logv1.Outcome_PodFailed && outcome.ExitCode != nil && piece.GetWorkdir() == "" && p.Set.GetChdir() == ""
}

// AddHint is for the outcome of a pod that MayLackFiles. It says how to send those, if the outcome or the pod's last output speaks of
// one that is missing.
func (d Dir) AddHint(rank int32, outcome *logv1.Outcome) {
	const lastBytes = 2 << 10
	// Output that cannot be read gives no hint.
	all, _ := readOutput(d.outputDir(rank), math.MaxInt64)
	last, _ := readOutput(d.outputDir(rank), all.GetEnd()-lastBytes)
	if missingFile.MatchString(outcome.GetMessage()) || missingFile.Match(last.GetData()) {
		outcome.Message += "; a program or file is missing there, so if that is one of yours, send its folder with `--workdir .` or `workdir`"
	}
}
