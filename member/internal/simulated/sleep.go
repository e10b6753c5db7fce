package simulated

import (
	"math"
	"path"
	"strconv"
	"strings"
	"time"
)

const forever time.Duration = math.MaxInt64

// sleepUnits are the suffixes that sleep(1) takes.
var sleepUnits = map[string]time.Duration{
	"":  time.Second,
	"s": time.Second,
	"m": time.Minute,
	"h": time.Hour,
	"d": 24 * time.Hour,
}

// duration returns how long a command runs. That is forever, unless the command is `sleep` with one valid time.
func duration(command []string) time.Duration {
	if len(command) != 2 || path.Base(command[0]) != "sleep" {
		return forever
	}
	argument := command[1]
	number := strings.TrimRight(argument, "smhd")
	unit, known := sleepUnits[argument[len(number):]]
	if !known {
		return forever
	}
	count, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return forever
	}
	nanos := count * float64(unit)
	if 0 <= nanos && nanos < float64(forever) {
		return time.Duration(nanos)
	}
	return forever
}
