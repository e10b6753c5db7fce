// Command witness is a pod that records its own life, so that overlap can be judged without the brokers' books.
//
// It runs for the duration that is its argument. All that time it appends lines that say who it is to a file which every
// cluster shares. The order of lines in that file is the order in time, and a pod that is killed has lived until its last.
package main

import (
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	duration, err := time.ParseDuration(os.Args[len(os.Args)-1])
	if err != nil {
		log.Fatal(err)
	}
	records, err := os.OpenFile("/records/pods", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	signal.Ignore(syscall.SIGTERM) // it stays for as long as it may
	line := os.ExpandEnv("$MUSTER_JOB $MUSTER_JOB_ID $MUSTER_ATTEMPT $RANK $WORLD_SIZE")
	for end := time.Now().Add(duration); ; time.Sleep(50 * time.Millisecond) {
		if _, err := fmt.Fprintln(records, line, os.Getpid()); err != nil {
			log.Fatal(err)
		}
		if time.Now().After(end) {
			return
		}
	}
}
