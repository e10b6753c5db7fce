package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// showProgress keeps the time so far and a status on the terminal's last line, from the first second on. Without a
// terminal it never asks for the status. Call erase before printing anything.
func showProgress(ctx context.Context, status func(context.Context) string) (erase func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	ctx, stop := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() { drawProgress(ctx, status) })
	return func() {
		stop()
		drawing.Wait()
	}
}

// drawProgress draws the line once a second until ctx ends, and then erases it.
func drawProgress(ctx context.Context, status func(context.Context) string) {
	start := time.Now()
	drawn := 0 // columns
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			if drawn > 0 {
				fmt.Fprintf(os.Stderr, "\r%*s\r", drawn, "")
			}
			return
		}
		line := []rune(printable(fmt.Sprintf("[%v] %s", time.Since(start).Round(time.Second), status(ctx))))
		if width, _, _ := term.GetSize(int(os.Stderr.Fd())); width > 0 { // a line that wraps cannot be drawn over
			line = line[:min(len(line), width-1)]
		}
		fmt.Fprintf(os.Stderr, "\r%-*s", drawn, string(line))
		drawn = len(line)
	}
}

// doing is the status of work that does not tell how far it is.
func doing(format string, args ...any) func(context.Context) string {
	return func(context.Context) string { return fmt.Sprintf(format, args...) }
}
