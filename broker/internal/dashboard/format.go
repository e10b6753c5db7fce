package dashboard

import (
	"fmt"
	"html/template"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// formats are the templates' functions.
var formats = template.FuncMap{
	"count":    count,
	"int":      func(n int32) int { return int(n) },
	"plural":   plural,
	"percent":  percent,
	"sentence": sentence,
	"shell":    shell,
	"clock":    func(t *timestamppb.Timestamp) string { return t.AsTime().Format("Jan 2, 15:04:05 UTC") },
	"relative": relative,
	"between":  between,
	"size": func(quantities map[string]string) string {
		return amounts{}.add(1, quantities).describe(len(quantities))
	},
}

func count(n int) string { return humanize.Comma(int64(n)) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// percent is a length in a drawing.
func percent(part, whole float64) string {
	if whole <= 0 {
		return "0%"
	}
	return fmt.Sprintf("%.2f%%", 100*min(max(part/whole, 0), 1))
}

// sentence makes one of a message, which starts with a word of Muster's own.
func sentence(message string) string {
	if message == "" {
		return ""
	}
	return strings.ToUpper(message[:1]) + strings.TrimSuffix(message[1:], ".") + "."
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shell writes a command as it would be typed.
func shell(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		if words[i] = word; !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func relative(t *timestamppb.Timestamp) string {
	if ahead := time.Until(t.AsTime()); ahead > 0 {
		return "in " + duration(ahead)
	}
	return between(t, nil) + " ago"
}

// between takes a missing end for now.
func between(start, end *timestamppb.Timestamp) string {
	if end == nil {
		end = timestamppb.Now()
	}
	return duration(end.AsTime().Sub(start.AsTime()))
}

// duration writes the two largest units.
func duration(d time.Duration) string {
	switch s := int(max(d, 0).Seconds()); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", s)
	case d < time.Hour:
		return fmt.Sprintf("%dm %ds", s/60, s%60)
	case d < day:
		return fmt.Sprintf("%dh %dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd %dh", d/day, s/3600%24)
	}
}
