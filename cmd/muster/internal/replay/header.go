package replay

import (
	"fmt"
	"strings"
	"unicode"
)

// A column is the name that the docs and the messages have for it.
type column string

// A header has the place of each column that is read.
type header map[column]int

// maxTitleLines is how many lines of text may stand above a header.
const maxTitleLines = 50

// readHeader finds some columns among the cells of a row. It returns those that it has found even with an error.
func readHeader(cells []string, columns []column) (h header, err error) {
	h = header{}
	for i, cell := range cells {
		for _, c := range columns {
			if lettersOf(cell) != lettersOf(string(c)) {
				continue
			}
			if h.has(c) {
				err = fmt.Errorf("the header has two columns named %s; remove one", c)
				continue
			}
			h[c] = i
		}
	}
	return h, err
}

// lettersOf makes "Num GPUs", "num-gpus" and "numGpus" the same.
func lettersOf(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (h header) has(c column) bool {
	_, found := h[c]
	return found
}

// missing returns those of some columns that the header lacks.
func (h header) missing(columns ...column) (names []string) {
	for _, c := range columns {
		if !h.has(c) {
			names = append(names, string(c))
		}
	}
	return names
}

// cell returns nothing for a column that the header lacks.
func (h header) cell(cells []string, c column) string {
	if !h.has(c) {
		return ""
	}
	return strings.TrimSpace(cells[h[c]])
}
