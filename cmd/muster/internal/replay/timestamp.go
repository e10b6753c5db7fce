package replay

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	unixTime = regexp.MustCompile(`^\d{9,10}(\.\d+)?$`)
	// dateAndClock splits a timestamp in upper case, and drops its weekday.
	dateAndClock = regexp.MustCompile(`^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\W+)?(.+?)(?:(?:T| AT | )(\d\d?:\d\d.*))?$`)
	// dateField matches a number or a month's name. It drops the end of 5TH, and all but three letters of the name.
	dateField = regexp.MustCompile(`(\d+)(?:ST|ND|RD|TH)?|([A-Z]{1,3})[A-Z]*`)
	// dottedDate has its day first wherever it is written. With slashes or dashes, that depends on the country.
	dottedDate = regexp.MustCompile(`^\d\d?\.\d\d?\.\d{4}$`)
	clockNoise = strings.NewReplacer(" ", "", "UTC", "", "GMT", "")
)

// parseTimestamp reads a date in any order that leaves no doubt, and then a time of day if there is one. That is in UTC
// unless it has an offset.
func parseTimestamp(text string) (time.Time, bool) {
	if at, ok := parseAny(text, time.DateTime, "2006-01-02T15:04:05", time.RFC3339); ok { // These are most, and quick.
		return at, true
	}
	if unixTime.MatchString(text) {
		seconds, err := strconv.ParseFloat(text, 64)
		return time.UnixMilli(int64(seconds*1000 + 0.5)), err == nil
	}
	parts := dateAndClock.FindStringSubmatch(strings.Join(strings.Fields(strings.ToUpper(text)), " "))
	if parts == nil {
		return time.Time{}, false
	}
	date, isDate := parseDate(parts[1])
	sinceMidnight, isClock := parseClock(parts[2])
	return date.Add(sinceMidnight), isDate && isClock
}

func parseDate(text string) (time.Time, bool) {
	if dottedDate.MatchString(text) {
		return parseAny(text, "2.1.2006")
	}
	var fields []string
	for _, match := range dateField.FindAllStringSubmatch(text, -1) {
		fields = append(fields, match[1]+match[2])
	}
	return parseAny(strings.Join(fields, " "), "2006 1 2", "2006 Jan 2", "2 Jan 2006", "Jan 2 2006", "20060102")
}

func parseClock(text string) (sinceMidnight time.Duration, _ bool) {
	if text == "" {
		return 0, true
	}
	text = clockNoise.Replace(text)
	for _, clock := range []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"} {
		if at, ok := parseAny(text, clock, clock+"Z07:00", clock+"Z0700", clock+"Z07"); ok {
			return at.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), true
		}
	}
	return 0, false
}

func parseAny(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}
