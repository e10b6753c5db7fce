package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"slices"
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
	// whenFilled is shown only if one of the first rows has something in it.
	whenFilled
)

var stateStyles = map[string]style{
	"Running": green, "Succeeded": green, "Ready": green, "Active": green, "Leader": green,
	"Pending": yellow, "Starting": yellow, "Stopping": yellow, "Joining": yellow, "Cordoned": yellow, "Ready,Cordoned": yellow,
	"SetAside": red, "Failed": red, "Silent": red, "Silent,Cordoned": red, "NotReady": red, "Broken": red, "Unreachable": red,
}

// A table prints the rows that it did not print the last time, in columns that only ever widen.
type table[M any] struct {
	columns []column[M]
	widths  []int
	// shown has the rows of the last time, with tabs between their cells. It is nil before the first.
	shown map[string]bool
}

func newTable[M any](columns []column[M], wide bool) *table[M] {
	t := new(table[M])
	for _, c := range columns {
		if wide || c.kind != wideOnly {
			t.columns = append(t.columns, c)
		}
	}
	return t
}

func (t *table[M]) print(items []M) error {
	isFirst := t.shown == nil
	if isFirst {
		t.chooseColumns(items)
	}
	rows := t.freshRows(items)
	for _, row := range rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}

	out := bufio.NewWriter(os.Stdout)
	paint := painter(os.Stdout)
	if isFirst {
		for i, c := range t.columns {
			fmt.Fprint(out, paint(bold, c.title), t.gapAfter(i, c.title))
		}
	}
	for _, row := range rows {
		for i, cell := range row {
			fmt.Fprint(out, paint(t.columns[i].styleOf(cell), cell), t.gapAfter(i, cell))
		}
	}
	return out.Flush()
}

func (t *table[M]) chooseColumns(items []M) {
	t.columns = slices.DeleteFunc(t.columns, func(c column[M]) bool {
		return c.kind == whenFilled && !slices.ContainsFunc(items, func(item M) bool { return c.cell(item) != "" })
	})
	for _, c := range t.columns {
		t.widths = append(t.widths, utf8.RuneCountInString(c.title))
	}
}

// freshRows returns the cells of those items that were not shown so the last time, and notes all as shown.
func (t *table[M]) freshRows(items []M) (rows [][]string) {
	shown := make(map[string]bool, len(items))
	for _, item := range items {
		row := make([]string, len(t.columns))
		for i, c := range t.columns {
			row[i] = printable(cmp.Or(c.cell(item), "-"))
		}
		key := strings.Join(row, "\t")
		shown[key] = true
		if !t.shown[key] {
			rows = append(rows, row)
		}
	}
	t.shown = shown
	return rows
}

// gapAfter returns what follows a cell of column i.
func (t *table[M]) gapAfter(i int, cell string) string {
	if i == len(t.columns)-1 {
		return "\n"
	}
	return strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+2)
}

func (c column[M]) styleOf(cell string) style {
	if c.title == "STATE" || c.title == "ROLE" {
		return stateStyles[cell]
	}
	return plain
}
