package replay

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/cmd/muster/internal/sheet"
	durations "github.com/muster-sched/muster/internal/duration"
	"github.com/muster-sched/muster/proto/musterv1"
)

// nameColumn is for people. A replay numbers the rows, as in any CSV trace.
const nameColumn column = "job"

var exportedColumns = []column{
	nameColumn, timestampColumn, durationColumn, gpusColumn, queueColumn, ownerColumn, limitColumn, modelsColumn, podSetsColumn,
}

// Export writes a federation's jobs as a CSV trace, and says which it has left out. Give it an array's tasks in place of
// the array. A job that still runs is taken to end now.
func Export(w io.Writer, jobs []*musterv1.Job, now time.Time) (leftOut []string, _ error) {
	out := csv.NewWriter(w)
	names := make([]string, len(exportedColumns))
	for i, name := range exportedColumns {
		names[i] = string(name)
	}
	_ = out.Write(names) // Error has any error
	var neverRan, forgotten int
	for _, doc := range jobs {
		switch status := doc.GetStatus(); {
		case len(startedAttempts(status)) > 0:
			_ = out.Write(exportedRow(doc, now))
		case hasRunWithoutRecord(status):
			forgotten++
		default:
			neverRan++
		}
	}
	if neverRan > 0 {
		leftOut = append(leftOut, fmt.Sprintf("left out the jobs that have not run: %d", neverRan))
	}
	if forgotten > 0 {
		leftOut = append(leftOut, fmt.Sprintf("left out the tasks whose attempts are no longer kept: %d", forgotten))
	}
	out.Flush()
	return leftOut, out.Error()
}

func startedAttempts(status *musterv1.JobStatus) []*musterv1.Attempt {
	return slices.DeleteFunc(slices.Clone(status.GetAttempts()), func(a *musterv1.Attempt) bool { return a.GetStartedAt() == nil })
}

// hasRunWithoutRecord is true of the earlier tasks of a large array.
func hasRunWithoutRecord(status *musterv1.JobStatus) bool {
	hasResult := status.GetState() == musterv1.JobStatus_Succeeded || status.GetState() == musterv1.JobStatus_Failed
	return hasResult && len(status.GetAttempts()) == 0
}

// exportedRow has the cells of exportedColumns.
func exportedRow(doc *musterv1.Job, now time.Time) []string {
	status := doc.GetStatus()
	j := job{sets: latestPodSets(doc), run: timeRun(status, now)}
	// A limit is for each attempt. A replay would cut several that are longer together.
	if limit, err := durations.Parse(doc.GetTimeLimit()); err == nil && (j.run <= limit || len(startedAttempts(status)) == 1) {
		j.limit = limit
	}
	var models []string
	if i := slices.IndexFunc(j.sets, func(set podSet) bool { return set.gpus() > 0 }); i >= 0 {
		models = j.sets[i].models
	}
	seconds := func(d time.Duration) string {
		return strconv.FormatFloat(float64(d.Round(time.Millisecond).Milliseconds())/1000, 'f', -1, 64)
	}
	limit := ""
	if j.limit > 0 {
		limit = seconds(j.limit)
	}
	return []string{
		sheet.Text(cmp.Or(doc.GetName(), status.GetId())),
		status.GetSubmittedAt().AsTime().Format("2006-01-02T15:04:05.000Z07:00"),
		seconds(j.run),
		strconv.FormatFloat(j.gpus(), 'f', -1, 64),
		sheet.Text(doc.GetQueue()),
		sheet.Text(status.GetOwner()),
		limit,
		sheet.Text(strings.Join(models, "|")),
		formatPodSets(j.sets, models),
	}
}

// latestPodSets returns the sets at the size of the latest attempt, which for an elastic job may not be the full one.
func latestPodSets(doc *musterv1.Job) (sets []podSet) {
	placed := map[string]int32{}
	for _, pod := range doc.GetStatus().GetPods() {
		placed[pod.GetPodSet()]++
	}
	for _, set := range doc.GetPodSets() {
		if count := placed[set.GetName()]; count > 0 {
			sets = append(sets, podSet{count: count, resources: set.GetResources(), models: set.GetGpuModels()})
		}
	}
	return sets
}

// timeRun adds up a job's attempts. One of another size counts for as long as its work would take at the latest size.
func timeRun(status *musterv1.JobStatus, now time.Time) (total time.Duration) {
	for _, a := range startedAttempts(status) {
		end := now
		if a.GetEndedAt() != nil {
			end = a.GetEndedAt().AsTime()
		}
		ran := max(0, end.Sub(a.GetStartedAt().AsTime()))
		if size, latest := a.GetSize(), len(status.GetPods()); size > 0 && latest > 0 {
			ran = time.Duration(float64(ran) * float64(size) / float64(latest))
		}
		total += ran
	}
	return total
}
