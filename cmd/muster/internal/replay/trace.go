package replay

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Trace is a recorded workload.
type Trace struct {
	name string
	// queueColumn is what the file calls a job's queue.
	queueColumn string
	// fromSlurm means that the queues are accounts, and that the GPU models are those that jobs got, not those they asked for.
	fromSlurm bool
	// jobs are in the order of their submission, and the first is at time 0.
	jobs     []job
	warnings warnings
}

type job struct {
	id, queue, owner string
	line             int
	// A limit of 0 is none.
	submit, run, limit time.Duration
	sets               []podSet
}

const maxBytes = 512 << 20

// No time in a trace is further than this from zero, so that sums of a few do not overflow.
const longest = 100 * 365 * day

// maxLimit is the longest time limit that a job may have.
const maxLimit = 10 * 365 * day

// ReadTrace reads GPU jobs from a name that ends in .csv, Slurm's accounting from one that ends in .sacct, or the
// Standard Workload Format from one that ends in .swf. Each may have .gz added.
func ReadTrace(name string, r io.Reader) (*Trace, error) {
	plainName, zipped := strings.CutSuffix(strings.ToLower(name), ".gz")
	text, err := readText(name, r, zipped)
	if err != nil {
		return nil, err
	}
	t := &Trace{name: name}
	switch filepath.Ext(plainName) {
	case ".csv":
		err = t.readCSV(text)
	case ".sacct":
		err = t.readSacct(text)
	case ".swf":
		err = t.readSWF(text)
	default:
		err = fmt.Errorf("%s: the name does not tell the format; end it in .csv, .sacct or .swf, with or without .gz", name)
	}
	if err != nil {
		return nil, err
	}
	for i := range t.jobs {
		t.mendLimit(&t.jobs[i])
	}
	if err := t.order(); err != nil {
		return nil, err
	}
	return t, nil
}

// lineEnds keeps the carriage return that starts an escaped name, as package sheet writes it.
var lineEnds = strings.NewReplacer("\"'\r", "\"'\r", "\r\n", "\n", "\r", "\n")

// readText returns a file as UTF-8, with "\n" at the ends of its lines.
func readText(name string, r io.Reader, zipped bool) (string, error) {
	if zipped {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		r = unzipped
	}
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, maxBytes+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s holds more than the limit of %d MiB; use a shorter trace", name, maxBytes>>20)
	}
	return lineEnds.Replace(string(data)), nil
}

// clone returns a copy whose jobs' times and whose warnings may be changed.
func (t *Trace) clone() *Trace {
	other := *t
	other.jobs, other.warnings = slices.Clone(t.jobs), slices.Clone(t.warnings)
	return &other
}

// mendLimit drops a time limit that stands for "for ever", and ends a job at any other.
func (t *Trace) mendLimit(j *job) {
	switch {
	case j.limit > maxLimit:
		j.limit = 0
		t.warnings.count("dropped a time limit of over 10 years from %s", j.line)
	case j.limit > 0 && j.run > j.limit:
		j.run = j.limit
		t.warnings.count("cut the run time to the time limit in %s", j.line)
	}
}

// order sorts the jobs by their submission, and counts time from the first.
func (t *Trace) order() error {
	if len(t.jobs) == 0 {
		return errors.New(strings.Join(append([]string{t.name + " holds no jobs"}, t.warnings.messages()...), "; "))
	}
	slices.SortStableFunc(t.jobs, func(a, b job) int { return cmp.Compare(a.submit, b.submit) })
	first := t.jobs[0].submit
	for i := range t.jobs {
		t.jobs[i].submit -= first
	}
	return nil
}

func (t *Trace) errorAt(line int, err error) error { return fmt.Errorf("%s:%d: %w", t.name, line, err) }
