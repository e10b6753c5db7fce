// Package suggest finds the word that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// A word may have one slip for about every three letters, and at most this many.
const maxSlips = 3

// Hint returns ` (did you mean "train"?)` for the first of the known words that are nearest, or nothing if none is near.
// Case costs nothing, nor does leaving out what comes before the last dot or slash.
func Hint(word string, known []string) string {
	typed, hint := strings.ToLower(word), ""
	bound := min((len(typed)+1)/3, maxSlips) + 1
	for _, candidate := range known {
		whole := strings.ToLower(candidate)
		for _, meant := range []string{whole, whole[strings.LastIndexAny(whole, "./")+1:]} {
			if candidate == word || max(len(typed)-len(meant), len(meant)-len(typed)) >= bound {
				continue
			}
			if n := slips(typed, meant); n < bound {
				bound, hint = n, fmt.Sprintf(" (did you mean %q?)", candidate)
			}
		}
	}
	return hint
}

// slips counts the letters that must be added, dropped, replaced or swapped with their neighbour to make b of a.
func slips(a, b string) int {
	// Entry j of a row is for the first j letters of b. The rows are for the first i-2, i-1 and i letters of a.
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = 1 + min(old[j], row[j-1], old[j-1])
			if a[i-1] == b[j-1] {
				row[j] = old[j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], 1+older[j-2])
			}
		}
	}
	return row[len(b)]
}
