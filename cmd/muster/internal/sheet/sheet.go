// Package sheet keeps the names in a CSV file from being taken for formulas by a spreadsheet.
//
// Pass each name through Text when writing it, and through FromText when reading it. Quoting is still for encoding/csv.
package sheet

import "strings"

const (
	formulaStarts = "=+-@\t\r"
	escape        = "'"
)

// Text returns the cell for a name. It puts an apostrophe before one that would start a formula.
func Text(name string) string {
	if needsEscape(name) {
		return escape + name
	}
	return name
}

// FromText is the inverse of Text. It leaves alone a cell that Text would not have written, such as 't Hooft.
func FromText(cell string) string {
	if needsEscape(cell) {
		return strings.TrimPrefix(cell, escape)
	}
	return cell
}

// needsEscape looks past apostrophes, so that the names =a and '=a get different cells.
func needsEscape(name string) bool {
	return strings.IndexAny(strings.TrimLeft(name, escape), formulaStarts) == 0
}
