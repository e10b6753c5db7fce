package replay

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-sched/muster/cmd/muster/internal/sheet"
)

const (
	timestampColumn column = "timestamp"
	durationColumn  column = "duration"
	gpusColumn      column = "num_gpus"
	queueColumn     column = "queue"
	// clusterColumn is the name that the Philly trace has for the queue.
	clusterColumn column = "cluster"
	ownerColumn   column = "owner"
	limitColumn   column = "time_limit"
	modelsColumn  column = "gpu_models"
	podSetsColumn column = "pod_sets"
)

var csvColumns = []column{
	timestampColumn, durationColumn, gpusColumn, queueColumn, clusterColumn, ownerColumn, limitColumn, modelsColumn, podSetsColumn,
}

// A csvTable is a file from one of its lines on, which is taken for the header.
type csvTable struct {
	text      string
	line      int
	separator rune
	// names are all the header's cells.
	names  []string
	header header
	// fault is why that line will not do as the header.
	fault error
}

func (t *Trace) readCSV(text string) error {
	table := findTable(text)
	if table == nil {
		return nil
	}
	if table.fault != nil {
		return t.errorAt(table.line, table.fault)
	}
	t.queueColumn = string(table.queueColumn())
	if table.header.has(clusterColumn) && table.header.has(queueColumn) {
		t.warnings.count("ignored the column queue, since %s also names the column cluster; remove that to use queue", table.line)
	}
	numbers := newNumberStyle(table.separator, table.numbers)
	reader := table.reader()
	for {
		cells, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", t.name, err)
		case isBlank(cells) || slices.Equal(cells, table.names): // Files that were joined repeat the header.
			continue
		}
		line, _ := reader.FieldPos(0)
		j, err := table.job(cells, numbers)
		if err != nil {
			return t.errorAt(line, err)
		}
		j.id, j.line = strconv.Itoa(len(t.jobs)+1), line
		t.jobs = append(t.jobs, j)
	}
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// findTable looks for the header past any title, comment or "sep=" line. If no line will do, it returns the one that
// comes nearest. It returns nil for a file without text.
func findTable(text string) (nearest *csvTable) {
	var line, tried int
	for row := range strings.Lines(text) {
		line++
		rest := text
		text = text[len(row):]
		if lettersOf(row) == "" {
			continue
		}
		for _, separator := range ",;\t|" {
			table := newTable(rest, line, separator)
			if table.fault == nil {
				return table
			}
			if nearest == nil || len(table.header) > len(nearest.header) {
				nearest = table
			}
		}
		if tried++; tried > maxTitleLines {
			break
		}
	}
	return nearest
}

func newTable(text string, line int, separator rune) *csvTable {
	table := &csvTable{text: text, line: line, separator: separator}
	table.names, _ = table.reader().Read() // A title need not be valid CSV.
	table.header, table.fault = readHeader(table.names, csvColumns)
	if missing := table.header.missing(timestampColumn, durationColumn, gpusColumn, table.queueColumn()); missing != nil {
		first, _, _ := strings.Cut(text, "\n")
		table.fault = fmt.Errorf("the header %.80q has no column %s; make the first line timestamp,duration,num_gpus,queue",
			first, strings.Join(missing, " or "))
	}
	return table
}

// reader starts at the header, and counts lines as the file does.
func (c *csvTable) reader() *csv.Reader {
	linesAbove := strings.NewReader(strings.Repeat("\n", c.line-1))
	reader := csv.NewReader(io.MultiReader(linesAbove, strings.NewReader(c.text)))
	reader.Comma = c.separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = c.separator != '\t'
	return reader
}

// queueColumn prefers cluster, which was the queue of a file with both before a column could be named queue.
func (c *csvTable) queueColumn() column {
	if c.header.has(clusterColumn) {
		return clusterColumn
	}
	return queueColumn
}

// numbers yields the cells of the columns that hold numbers.
func (c *csvTable) numbers(yield func(string) bool) {
	reader := c.reader()
	for {
		cells, err := reader.Read()
		if err != nil {
			return
		}
		for _, name := range []column{durationColumn, gpusColumn, limitColumn} {
			if len(cells) >= len(c.names) && !yield(c.header.cell(cells, name)) {
				return
			}
		}
	}
}

func (c *csvTable) job(cells []string, numbers *numberStyle) (job, error) {
	if len(cells) < len(c.names) || !isBlank(cells[len(c.names):]) {
		return job{}, fmt.Errorf("the row has %d cells, and the header %d; look for a missing cell, or a comma within one",
			len(cells), len(c.names))
	}
	cell := func(name column) string { return c.header.cell(cells, name) }
	leastGPUs := int32(1)
	if cell(podSetsColumn) != "" {
		leastGPUs = 0
	}
	p := parser{numbers: numbers}
	gpus := p.whole(gpusColumn, cell(gpusColumn), leastGPUs)
	j := job{
		queue:  cmp.Or(sheet.FromText(cell(c.queueColumn())), defaultQueue),
		owner:  sheet.FromText(cell(ownerColumn)),
		submit: p.timestamp(timestampColumn, cell(timestampColumn)),
		run:    p.duration(durationColumn, cell(durationColumn), 0),
		limit:  p.limit(limitColumn, cell(limitColumn)),
	}
	if p.err != nil {
		return job{}, p.err
	}
	models := splitModels(sheet.FromText(cell(modelsColumn)))
	if cell(podSetsColumn) == "" {
		pods := fewestPods(gpus)
		j.sets = []podSet{{count: pods, resources: onlyGPUs[gpus/pods], models: models}}
		return j, nil
	}
	var err error
	if j.sets, err = parsePodSets(cell(podSetsColumn), models); err != nil {
		return job{}, err
	}
	if j.gpus() != float64(gpus) {
		return job{}, fmt.Errorf("%s is %d, but %s has %v GPUs; make them agree, or empty %[3]s", gpusColumn, gpus, podSetsColumn, j.gpus())
	}
	return j, nil
}
