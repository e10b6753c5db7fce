package replay

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	durations "github.com/muster-sched/muster/internal/duration"
)

// A parser reads the cells of one row, and keeps the first error.
type parser struct {
	err error
	// numbers is nil for a format whose numbers are written as programs write them.
	numbers *numberStyle
}

func (p *parser) fail(column column, text, want string) {
	p.err = cmp.Or(p.err, fmt.Errorf("%s: %.40q is not %s", column, text, want))
}

// number returns NaN for a text that is none.
func (p *parser) number(column column, text string) float64 {
	if p.numbers != nil {
		plain, err := p.numbers.plain(text)
		if err != nil {
			p.err = cmp.Or(p.err, fmt.Errorf("%s: %w", column, err))
		}
		text = plain
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

func (p *parser) whole(column column, text string, least int32) int32 {
	n := p.number(column, text)
	if n != math.Trunc(n) || n < float64(least) || n > math.MaxInt32 {
		p.fail(column, text, "a count; write a whole number from 1, like 8")
		return 1
	}
	return int32(n)
}

// clockDuration matches [D-]HH:MM:SS. It does not match 10:30, which may be hours or minutes.
var clockDuration = regexp.MustCompile(`^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)

// inSeconds reads 5400, 1:30:00 or 1h30m. It returns NaN for anything else.
func (p *parser) inSeconds(column column, text string) float64 {
	if n := p.number(column, text); !math.IsNaN(n) {
		return n
	}
	if parts := clockDuration.FindStringSubmatch(text); parts != nil {
		var total float64
		for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
			n, _ := strconv.ParseFloat(parts[i+1], 64) // Days that are left out are 0.
			total += n * unit.Seconds()
		}
		return total
	}
	if d, err := durations.Parse(text); err == nil {
		return d.Seconds()
	}
	return math.NaN()
}

func toMilliseconds(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds*1000)) * time.Millisecond
}

func (p *parser) duration(column column, text string, least time.Duration) time.Duration {
	n := p.inSeconds(column, text)
	if inRange := least.Seconds() <= n && n <= longest.Seconds(); !inRange {
		p.fail(column, text, "a time from 0 to 100 years; write seconds, like 90.5, or a time like 1:30:00")
		return 0
	}
	return toMilliseconds(n)
}

// noLimit has the words for that, in lower case. The last three are Slurm's.
var noLimit = []string{"", "none", "infinite", "unlimited", "partition_limit", "invalid"}

// limit returns 0 for none. It takes a limit of any length, since many logs write a huge number for none.
func (p *parser) limit(column column, text string) time.Duration {
	if slices.Contains(noLimit, strings.ToLower(text)) {
		return 0
	}
	n := p.inSeconds(column, text)
	if math.IsNaN(n) {
		p.fail(column, text, "a time limit; write seconds, like 5400, or a time like 1:30:00")
		return 0
	}
	return toMilliseconds(min(max(n, 0), longest.Seconds()))
}

func (p *parser) timestamp(column column, text string) time.Duration {
	at, ok := parseTimestamp(text)
	since := at.Sub(time.Unix(0, 0))
	if !ok || since.Abs() > longest {
		p.fail(column, text,
			"a time with the year first or the month's name, within 100 years of 1970; write one like 2017-10-09 07:01:55")
		return 0
	}
	return since.Round(time.Millisecond)
}
