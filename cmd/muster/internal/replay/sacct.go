package replay

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// sacctCommand makes a file that can be read.
const sacctCommand = "sacct -a -X -P -S now-30days -o JobID,Submit,Elapsed,AllocTRES,Account,User,Timelimit > jobs.sacct"

const (
	sacctID      column = "JobID"
	sacctRawID   column = "JobIDRaw"
	sacctSubmit  column = "Submit"
	sacctElapsed column = "Elapsed"
	sacctTRES    column = "AllocTRES"
	sacctAccount column = "Account"
	sacctUser    column = "User"
	sacctLimit   column = "Timelimit"
)

var (
	sacctColumns = []column{sacctID, sacctRawID, sacctSubmit, sacctElapsed, sacctTRES, sacctAccount, sacctUser, sacctLimit}
	// sacctFreeText has the columns that may hold a "|", which sacct does not escape.
	sacctFreeText = []column{"JobName", "Constraints", "Comment", "AdminComment", "SystemComment", "Extra", "SubmitLine", "WorkDir"}

	// slurmID matches a job, a task of an array, a range of tasks or a component of a heterogeneous job, and then any step.
	slurmID = regexp.MustCompile(`^\d+(?:_\d+|_\[[^\]]*\]?|\+\d+)?(\..+)?$`)
	// minutesAndSeconds is a duration as sacct may write a short one.
	minutesAndSeconds = regexp.MustCompile(`^\d\d:\d\d(\.\d+)?$`)
)

// A sacctReader adds the rows of `sacct -P` to a trace.
type sacctReader struct {
	trace *Trace
	// names are all the header's cells.
	names  []string
	header header
	// firstFreeText is the place of the column that takes a row's surplus cells, or -1 if that cannot be told.
	firstFreeText int
	// runs has the places in the trace of the jobs that have each id.
	runs map[string][]int
}

func (t *Trace) readSacct(text string) error {
	t.queueColumn, t.fromSlurm = string(sacctAccount), true
	var r *sacctReader
	line := 0
	for row := range strings.Lines(text) {
		line++
		cells := strings.Split(strings.TrimSpace(row), "|")
		var err error
		switch {
		case isBlank(cells):
		case r == nil:
			r, err = newSacctReader(t, cells)
		case !slices.Equal(cells, r.names): // Files that were joined repeat the header.
			err = r.add(cells, line)
		}
		if err != nil {
			return t.errorAt(line, err)
		}
	}
	if r == nil {
		return fmt.Errorf("%s has no header with | between its columns; make the file with: %s", t.name, sacctCommand)
	}
	return nil
}

// newSacctReader returns nil for a row that is no header.
func newSacctReader(t *Trace, names []string) (*sacctReader, error) {
	h, _ := readHeader(names, sacctColumns) // sacct prints the same in a column that is asked for twice.
	if len(h) == 0 {
		return nil, nil
	}
	if !h.has(sacctID) && h.has(sacctRawID) {
		h[sacctID] = h[sacctRawID]
	}
	if missing := h.missing(sacctID, sacctSubmit, sacctElapsed, sacctTRES); missing != nil {
		return nil, fmt.Errorf("the header has no column %s; make the file with: %s", strings.Join(missing, " or "), sacctCommand)
	}
	return &sacctReader{trace: t, names: names, header: h, firstFreeText: firstFreeText(names, h), runs: map[string][]int{}}, nil
}

// firstFreeText returns the place of the first such column. It returns -1 if there is none, or if a column that is read
// stands between two.
func firstFreeText(names []string, h header) int {
	free, _ := readHeader(names, sacctFreeText)
	places := slices.Sorted(maps.Values(free))
	if len(places) == 0 {
		return -1
	}
	for _, place := range h {
		if places[0] < place && place < places[len(places)-1] {
			return -1
		}
	}
	return places[0]
}

func (r *sacctReader) add(cells []string, line int) error {
	if surplus := len(cells) - len(r.names); surplus > 0 && r.firstFreeText >= 0 {
		cells = slices.Delete(cells, r.firstFreeText, r.firstFreeText+surplus)
	}
	if len(cells) != len(r.names) {
		return fmt.Errorf("the row has %d cells, and the header %d; make the file with: %s", len(cells), len(r.names), sacctCommand)
	}
	cell := func(name column) string { return r.header.cell(cells, name) }
	id := slurmID.FindStringSubmatch(cell(sacctID))
	if id == nil {
		return fmt.Errorf("%s: %.40q is not a job's id; make the file with: %s", sacctID, cell(sacctID), sacctCommand)
	}
	if step := id[1]; step != "" {
		r.trace.warnings.count("skipped %s of job steps", line)
		return nil
	}

	var p parser
	j := job{id: id[0], queue: cmp.Or(cell(sacctAccount), defaultQueue), owner: cell(sacctUser), line: line}
	// Elapsed is INVALID if the clocks put a job's end before its start.
	if cell(sacctTRES) != "" && cell(sacctElapsed) != "INVALID" {
		j.run = p.duration(sacctElapsed, withHours(cell(sacctElapsed)), 0)
	}
	if p.err == nil && j.run == 0 {
		r.trace.warnings.count("skipped %s of jobs that never ran", line)
		return nil
	}
	j.submit = p.timestamp(sacctSubmit, cell(sacctSubmit))
	j.limit = p.limit(sacctLimit, withHours(cell(sacctLimit)))
	j.sets = p.allocation(cell(sacctTRES)).podSets()
	if p.err != nil {
		return p.err
	}
	r.addRun(j)
	return nil
}

func withHours(duration string) string {
	if minutesAndSeconds.MatchString(duration) {
		return "00:" + duration
	}
	return duration
}

// addRun adds a job whose id may have been seen. With another submit time it was requeued, or the id was used again. With
// the same, two periods that were joined both list it, and the later one has seen more of its run.
func (r *sacctReader) addRun(j job) {
	earlier := r.runs[j.id]
	for _, i := range earlier {
		if other := &r.trace.jobs[i]; other.submit == j.submit {
			if j.run > other.run {
				other.run, other.limit = j.run, j.limit
			}
			r.trace.warnings.count("merged %s into an earlier one of the same job", j.line)
			return
		}
	}
	r.runs[j.id] = append(earlier, len(r.trace.jobs))
	if len(earlier) > 0 {
		j.id = fmt.Sprint(j.id, "#", len(earlier)+1)
	}
	r.trace.jobs = append(r.trace.jobs, j)
}
