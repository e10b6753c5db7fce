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
	"hours":    hours,
	"int":      func(n int32) int { return int(n) },
	"join":     strings.Join,
	"plural":   plural,
	"percent":  percent,
	"phrases":  phrases,
	"shell":    shell,
	"clock":    func(t *timestamppb.Timestamp) string { return t.AsTime().Format("Jan 2, 15:04:05 UTC") },
	"relative": relative,
	"between":  between,
	"size":     size,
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

// A phrase is part of a message. Code is what that had in backquotes.
type phrase struct{ Text, Code string }

// opening matches a first word that is no field's or resource's name.
var opening = regexp.MustCompile(`^[a-z]+[ ,]`)

// phrases makes a sentence of a message.
func phrases(message string) (all []phrase) {
	if opening.MatchString(message) {
		message = strings.ToUpper(message[:1]) + message[1:]
	}
	parts := strings.Split(strings.TrimSuffix(message, ".")+".", "`")
	for ; len(parts) > 2; parts = parts[2:] {
		all = append(all, phrase{Text: parts[0], Code: parts[1]})
	}
	return append(all, phrase{Text: strings.Join(parts, "`")})
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shell writes a command as it would be typed.
func shell(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = word
		if !plainWord.MatchString(word) {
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
	s := int(max(d, 0).Seconds())
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", s)
	case d < time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%dm %ds", s/60, s%60), " 0s")
	case d < day:
		return strings.TrimSuffix(fmt.Sprintf("%dh %dm", s/3600, s/60%60), " 0m")
	default:
		return strings.TrimSuffix(fmt.Sprintf("%dd %dh", d/day, s/3600%24), " 0h")
	}
}
