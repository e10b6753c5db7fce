package replay

import (
	"fmt"
	"slices"
	"strings"
)

// warnings count the rows of a trace that were skipped or mended, by what was done to them.
type warnings []warning

type warning struct {
	// format has one %s, for a phrase such as "3 rows".
	format          string
	rows, firstLine int
}

func (w *warnings) count(format string, line int) {
	i := slices.IndexFunc(*w, func(other warning) bool { return other.format == format })
	if i < 0 {
		*w = append(*w, warning{format: format, rows: 1, firstLine: line})
		return
	}
	(*w)[i].rows++
	(*w)[i].firstLine = min((*w)[i].firstLine, line)
}

func (w warnings) messages() (messages []string) {
	for _, each := range w {
		rows, where := "1 row", "line"
		if each.rows > 1 {
			rows, where = decimal(each.rows)+" rows", "first on line"
		}
		messages = append(messages, fmt.Sprintf("%s (%s %d)", strings.Replace(each.format, "%s", rows, 1), where, each.firstLine))
	}
	return messages
}

// someOf lists the first few names.
func someOf(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
