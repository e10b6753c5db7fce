package replay

import (
	"cmp"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Trace is a recorded workload.
type Trace struct {
	name string
	// resource is what the pods ask for.
	resource string
	// jobs are in the order of their submission, and the first is at time 0.
	jobs []job
}

type job struct {
	id, queue          string
	line               int
	submit, run, limit time.Duration
	pods, size         int32
	models             []string
}

func (j job) demand() int64 { return int64(j.pods) * int64(j.size) }

const maxBytes = 512 << 20

// No time in a trace is further than this from zero, so that sums of a few do not overflow.
const longest = 100 * 365 * 24 * time.Hour

// ReadTrace reads GPU jobs from a name that ends in .csv, or the Standard Workload Format from one that ends in .swf.
// Either may have .gz added.
func ReadTrace(name string, r io.Reader) (*Trace, error) {
	plainName, zipped := strings.CutSuffix(strings.ToLower(name), ".gz")
	text, err := readText(name, r, zipped)
	if err != nil {
		return nil, err
	}
	t := &Trace{name: name}
	switch {
	case strings.HasSuffix(plainName, ".csv"):
		t.resource = "nvidia.com/gpu"
		err = t.readCSV(text)
	case strings.HasSuffix(plainName, ".swf"):
		t.resource = "cpu"
		err = t.readSWF(text)
	default:
		err = fmt.Errorf("%s: the name does not tell the format; end it in .csv, .swf or .swf.gz", name)
	}
	if err != nil {
		return nil, err
	}
	if len(t.jobs) == 0 {
		return nil, fmt.Errorf("%s holds no jobs", name)
	}
	slices.SortStableFunc(t.jobs, func(a, b job) int { return cmp.Compare(a.submit, b.submit) })
	first := t.jobs[0].submit
	for i := range t.jobs {
		t.jobs[i].submit -= first
	}
	return t, nil
}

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
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

func (t *Trace) errorAt(line int, err error) error { return fmt.Errorf("%s:%d: %w", t.name, line, err) }

func (t *Trace) readCSV(text string) error {
	reader := csv.NewReader(strings.NewReader(text))
	if i := strings.IndexAny(text, ",;\t"); i >= 0 { // no column's name has any of these
		reader.Comma = rune(text[i])
	}
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	var header []string
	for {
		cells, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", t.name, err)
		case strings.TrimSpace(strings.Join(cells, "")) == "":
			continue
		}
		line, _ := reader.FieldPos(0)
		if header == nil {
			header, err = readHeader(cells)
		} else {
			err = t.addCSVRow(header, cells, line)
		}
		if err != nil {
			return t.errorAt(line, err)
		}
	}
}

func (t *Trace) addCSVRow(header, cells []string, line int) error {
	const gpusPerPod = 8
	if len(cells) < len(header) || strings.Join(cells[len(header):], "") != "" {
		return fmt.Errorf("the row has %d cells, and the header %d; look for a missing cell, or a comma within one",
			len(cells), len(header))
	}
	cell := func(column string) string { return strings.TrimSpace(cells[slices.Index(header, column)]) }
	var p parser
	gpus := p.whole("num_gpus", cell("num_gpus"), 1)
	j := job{id: strconv.Itoa(len(t.jobs) + 1), queue: cmp.Or(cell("cluster"), defaultQueue), line: line}
	j.submit = p.timestamp("timestamp", cell("timestamp"))
	j.run = p.seconds("duration", cell("duration"), 0)
	if p.err != nil {
		return p.err
	}
	if slices.Contains(header, modelsColumn) {
		j.models = splitModels(cell(modelsColumn))
	}
	j.pods = (gpus-1)/gpusPerPod + 1
	j.size = gpus / j.pods
	t.jobs = append(t.jobs, j)
	return nil
}

// modelsColumn is optional.
const modelsColumn = "gpu_models"

// splitModels returns the different names in a cell, in their order.
func splitModels(cell string) (models []string) {
	for model := range strings.FieldsSeq(modelSeparators.Replace(strings.ToLower(cell))) {
		if !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return models
}

var modelSeparators = strings.NewReplacer("|", " ", ";", " ", ",", " ")

func readHeader(cells []string) (header []string, err error) {
	for _, cell := range cells {
		name := strings.ToLower(strings.TrimSpace(cell))
		if name == "gpu models" || name == "gpu-models" || name == "gpumodels" { // It would be skipped without a word.
			name = modelsColumn
		}
		header = append(header, name)
	}
	for _, column := range []string{"timestamp", "duration", "num_gpus", "cluster", modelsColumn} {
		switch i := slices.Index(header, column); {
		case i < 0 && column != modelsColumn:
			return nil, fmt.Errorf("the header %.80q has no column %s; make the first line timestamp,duration,num_gpus,cluster",
				strings.Join(cells, ","), column)
		case slices.Contains(header[i+1:], column):
			return nil, fmt.Errorf("the header has two columns named %s; remove one", column)
		}
	}
	return header, nil
}

func (t *Trace) readSWF(text string) error {
	line := 0
	seen := map[string]int{} // the line, by job
	for row := range strings.Lines(text) {
		line++
		fields := strings.Fields(row)
		if len(fields) == 0 || fields[0][0] == ';' {
			continue
		}
		if len(fields) < 9 {
			return t.errorAt(line, fmt.Errorf(
				"the row has %d fields, and needs at least 9; put spaces between fields, and ; before a comment", len(fields)))
		}
		var p parser
		j := job{id: strings.Clone(fields[0]), queue: defaultQueue, line: line, size: 1}
		j.submit = p.seconds("field 2", fields[1], -longest)
		j.run = p.seconds("field 4", fields[3], -longest)
		j.pods = p.whole("field 5", fields[4], math.MinInt32)
		j.limit = max(0, p.seconds("field 9", fields[8], -longest))
		switch {
		case p.err != nil:
			return t.errorAt(line, p.err)
		case j.run <= 0 || j.pods <= 0:
			continue
		case seen[j.id] > 0:
			return t.errorAt(line, fmt.Errorf("job %s is also on line %d; give each its own number", j.id, seen[j.id]))
		}
		if j.limit > 0 {
			j.run = min(j.run, j.limit)
		}
		seen[j.id] = line
		t.jobs = append(t.jobs, j)
	}
	return nil
}

// A parser reads the cells of one row, and keeps the first error.
type parser struct{ err error }

func (p *parser) fail(column, text, want string) {
	p.err = cmp.Or(p.err, fmt.Errorf("%s: %.40q is not %s", column, text, want))
}

func (p *parser) whole(column, text string, least int32) int32 {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n != math.Trunc(n) || n < float64(least) || n > math.MaxInt32 {
		p.fail(column, text, "a count; write a whole number from 1, like 8")
		return 1
	}
	return int32(n)
}

func (p *parser) seconds(column, text string, least time.Duration) time.Duration {
	n, err := strconv.ParseFloat(text, 64)
	inRange := least.Seconds() <= n && n <= longest.Seconds()
	if err != nil || !inRange {
		p.fail(column, text, "a time from 0 to 100 years; write seconds, like 90.5")
		return 0
	}
	return time.Duration(math.Round(n*1000)) * time.Millisecond
}

func (p *parser) timestamp(column, text string) time.Duration {
	plain := strings.ReplaceAll(strings.Replace(text, "T", " ", 1), "/", "-")
	for _, layout := range []string{time.DateTime, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04"} {
		if at, err := time.Parse(layout, plain); err == nil && at.Sub(time.Unix(0, 0)).Abs() <= longest {
			return at.Sub(time.Unix(0, 0)).Round(time.Millisecond)
		}
	}
	p.fail(column, text, "a time with the year first, within 100 years of 1970; write one like 2017-10-09 07:01:55")
	return 0
}
