package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"unicode"

	"golang.org/x/term"
)

// A style is a terminal's code for how text looks.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// painter returns a function that styles text for a file, if that is a terminal and NO_COLOR does not forbid it.
func painter(f *os.File) func(style, string) string {
	colours := isTerminal(f) && os.Getenv("NO_COLOR") == ""
	return func(s style, text string) string {
		if !colours || s == plain {
			return text
		}
		return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
}

// printable keeps users' text from steering the terminal, or breaking a line or a table.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// note tells the person, and stays out of the output that a script reads.
func note(format string, args ...any) {
	_ = writeErrors([]byte(printable(fmt.Sprintf(format, args...)) + "\n")) // There is nowhere else to say it.
}

// isRaw is set while the terminal is in raw mode, in which a line feed does not return to the start of the line.
var isRaw atomic.Bool

// writeErrors writes lines to standard error, whatever the terminal's mode.
func writeErrors(text []byte) error {
	if isRaw.Load() && term.IsTerminal(syscall.Stderr) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return writeSome(os.Stderr, text)
}

func warn(kind, name, warning string) {
	if warning != "" {
		fmt.Fprintln(os.Stderr, painter(os.Stderr)(yellow, "warning:"), printable(kind+" "+name+": "+warning))
	}
}
