package replay

import (
	"fmt"
	"iter"
	"regexp"
	"strings"
	"sync"
)

// A notation is one way to write numbers. Some, such as 7.200, can be read in both.
type notation struct {
	pattern *regexp.Regexp
	// toPlain leaves a number as strconv reads it.
	toPlain *strings.Replacer
}

var (
	decimalPoint = &notation{regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$`), strings.NewReplacer(",", "")}
	decimalComma = &notation{regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$`), strings.NewReplacer(".", "", ",", ".")}
)

// A spacedNumber, such as 7 200,5 or 7'200.5, is clear in either notation.
var (
	spacedNumber  = regexp.MustCompile(`^[1-9]\d{0,2}([\p{Zs}'’]\d{3})+([.,]\d+)?$`)
	thousandsGaps = regexp.MustCompile(`[\p{Zs}'’]`)
)

// notationOf returns the only notation that a number can be in, or else nil.
func notationOf(text string) *notation {
	switch point, comma := decimalPoint.pattern.MatchString(text), decimalComma.pattern.MatchString(text); {
	case point && !comma:
		return decimalPoint
	case comma && !point:
		return decimalComma
	}
	return nil
}

// A numberStyle reads the numbers of one CSV file, which a spreadsheet may have written in any locale.
type numberStyle struct {
	// Where commas separate the columns, a point is a decimal point.
	separator rune
	// ofFile returns the notation that the file's numbers show, or nil if they show none or both.
	ofFile func() *notation
}

// newNumberStyle goes through the file's numbers only if one of them turns out to be ambiguous.
func newNumberStyle(separator rune, numbers iter.Seq[string]) *numberStyle {
	return &numberStyle{separator: separator, ofFile: sync.OnceValue(func() (shown *notation) {
		for text := range numbers {
			switch n := notationOf(text); {
			case shown == nil:
				shown = n
			case n != nil && n != shown:
				return nil
			}
		}
		return shown
	})}
}

// plain returns a number as strconv reads it, and any other text as it is.
func (s *numberStyle) plain(text string) (string, error) {
	if spacedNumber.MatchString(text) {
		return strings.Replace(thousandsGaps.ReplaceAllString(text, ""), ",", ".", 1), nil
	}
	mayHaveOtherMarks := strings.Contains(text, ",") || s.separator != ',' && strings.Contains(text, ".")
	if !mayHaveOtherMarks {
		return text, nil
	}
	n := notationOf(text)
	if n != nil {
		return n.toPlain.Replace(text), nil
	}
	if !decimalPoint.pattern.MatchString(text) {
		return text, nil
	}
	if n = s.ofFile(); n != nil {
		return n.toPlain.Replace(text), nil
	}
	return "", fmt.Errorf("%q is ambiguous, since its mark may separate thousands or decimals; write %s or %s0",
		text, strings.NewReplacer(".", "", ",", "").Replace(text), text)
}
