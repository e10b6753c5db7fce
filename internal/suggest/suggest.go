// Package suggest finds the word that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// A word may be one edit away from what was meant for about every three letters, and at most this many.
const maxEdits = 3

// Hint returns ` (did you mean "train"?)` for the Nearest word, or nothing if there is none.
func Hint(word string, known []string) string { return Ask(Nearest(word, known)) }

// Ask returns ` (did you mean "train"?)`, or nothing for the empty word.
func Ask(nearest string) string {
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", nearest)
}

// Nearest returns the first of the known words that are nearest, or nothing if none is near. Case costs nothing, nor does leaving
// out what comes before the last dot or slash.
func Nearest(word string, known []string) (nearest string) {
	typed := strings.ToLower(word)
	allowed := min((len(typed)+1)/3, maxEdits)
	for _, candidate := range known {
		if candidate == word {
			continue
		}
		whole := strings.ToLower(candidate)
		lastPart := whole[strings.LastIndexAny(whole, "./")+1:]
		for _, meant := range []string{whole, lastPart} {
			// The lengths alone rule most words out, and spare a huge word the full comparison.
			lengthDifference := max(len(typed)-len(meant), len(meant)-len(typed))
			if lengthDifference > allowed {
				continue
			}
			if edits := editDistance(typed, meant); edits <= allowed {
				nearest = candidate
				allowed = edits - 1 // A later word must be nearer.
			}
		}
	}
	return nearest
}

// editDistance counts the letters that must be added, dropped, replaced or swapped with their neighbour to turn a into b.
func editDistance(a, b string) int {
	// Entry j of a row is the distance to the first j letters of b. The rows are for the first i, i-1 and i-2 letters of a.
	row := make([]int, len(b)+1)
	previous := make([]int, len(b)+1)
	beforePrevious := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		beforePrevious, previous, row = previous, row, beforePrevious
		row[0] = i
		for j := 1; j <= len(b); j++ {
			if a[i-1] == b[j-1] {
				row[j] = previous[j-1]
				continue
			}
			row[j] = 1 + min(previous[j], row[j-1], previous[j-1])
			swapped := i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]
			if swapped {
				row[j] = min(row[j], 1+beforePrevious[j-2])
			}
		}
	}
	return row[len(b)]
}
