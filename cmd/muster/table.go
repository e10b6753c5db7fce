package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"
)

type column[M any] struct {
	title string
	kind  columnKind
	cell  func(M) string
}

type columnKind int

const (
	always columnKind = iota
	wideOnly
)

var stateStyles = map[string]style{
	"Running": green, "Succeeded": green, "Ready": green, "Active": green, "Leader": green,
	"Pending": yellow, "Starting": yellow, "Stopping": yellow, "Joining": yellow, "Cordoned": yellow, "Ready,Cordoned": yellow,
	"Failed": red, "Silent": red, "Silent,Cordoned": red, "NotReady": red, "Broken": red, "Unreachable": red,
}

// A table prints the rows that it did not print the last time, in columns that only ever widen.
type table[M any] struct {
	columns []column[M]
	wide    bool
	titles  []string
	widths  []int
	shown   map[string]bool
}

func newTable[M any](columns []column[M], wide bool) *table[M] {
	return &table[M]{columns: columns, wide: wide}
}

func (t *table[M]) print(items []M) error {
	var rows [][]string
	headed := t.shown == nil
	if headed {
		t.titles = t.row(func(c column[M]) string { return c.title })
		rows, t.widths = append(rows, t.titles), make([]int, len(t.titles))
	}
	shown := make(map[string]bool, len(items))
	for _, item := range items {
		row := t.row(func(c column[M]) string { return printable(cmp.Or(c.cell(item), "-")) })
		key := strings.Join(row, "\t")
		if shown[key] = true; !t.shown[key] {
			rows = append(rows, row)
		}
	}
	t.shown = shown

	for _, row := range rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
	out, paint := bufio.NewWriter(os.Stdout), painter(os.Stdout)
	for n, row := range rows {
		for i, cell := range row {
			look, gap := plain, "\n"
			if n == 0 && headed {
				look = bold
			} else if t.titles[i] == "STATE" || t.titles[i] == "ROLE" {
				look = stateStyles[cell]
			}
			if i < len(row)-1 {
				gap = strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+2)
			}
			fmt.Fprint(out, paint(look, cell), gap)
		}
	}
	return out.Flush()
}

func (t *table[M]) row(cell func(column[M]) string) (cells []string) {
	for _, c := range t.columns {
		if t.wide || c.kind == always {
			cells = append(cells, cell(c))
		}
	}
	return cells
}
