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

// A table prints the rows that it did not print the last time, in columns that only ever widen.
type table[M any] struct {
	columns []column[M]
	wide    bool
	widths  []int
	shown   map[string]bool
}

func newTable[M any](columns []column[M], wide bool) *table[M] {
	return &table[M]{columns: columns, wide: wide}
}

func (t *table[M]) print(items []M) error {
	var rows [][]string
	if t.shown == nil {
		rows = append(rows, t.row(func(c column[M]) string { return c.title }))
		t.widths = make([]int, len(rows[0]))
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
	out := bufio.NewWriter(os.Stdout)
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			fmt.Fprintf(out, "%-*s  ", t.widths[i], cell)
		}
		fmt.Fprintln(out, row[len(row)-1])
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
