// Package duration reads durations as people write them: as package time does, or with days in front, as in 2d and 1d12h.
package duration

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Parse takes a day for 24 hours.
func Parse(text string) (time.Duration, error) {
	number, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		return time.ParseDuration(text)
	}
	invalid := fmt.Errorf("%q is not a duration", text)
	// As hours, the number of days follows package time's rules for fractions.
	hours, err := time.ParseDuration(number + "h")
	if err != nil || strings.Trim(number, "0123456789.") != "" || hours > math.MaxInt64/24 {
		return 0, invalid
	}
	if rest == "" {
		return 24 * hours, nil
	}
	more, err := time.ParseDuration(rest)
	if err != nil || strings.ContainsAny(rest, "+-") || more > math.MaxInt64-24*hours {
		return 0, invalid
	}
	return 24*hours + more, nil
}
