package replay

import (
	"fmt"
	"math"
	"strings"
)

// readSWF reads the Standard Workload Format of the Parallel Workloads Archive.
func (t *Trace) readSWF(text string) error {
	oneCPU := map[string]string{cpuResource: "1"}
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
		j := job{id: strings.Clone(fields[0]), queue: defaultQueue, line: line}
		j.submit = p.duration("field 2", fields[1], -longest)
		j.run = p.duration("field 4", fields[3], -longest)
		pods := p.whole("field 5", fields[4], math.MinInt32)
		j.limit = p.limit("field 9", fields[8])
		switch {
		case p.err != nil:
			return t.errorAt(line, p.err)
		case j.run <= 0 || pods <= 0:
			t.warnings.count("skipped %s with no run time or no processors", line)
			continue
		case seen[j.id] > 0:
			return t.errorAt(line, fmt.Errorf("job %s is also on line %d; give each its own number", j.id, seen[j.id]))
		}
		seen[j.id] = line
		j.sets = []podSet{{count: pods, resources: oneCPU}}
		t.jobs = append(t.jobs, j)
	}
	return nil
}
