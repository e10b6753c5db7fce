// Command witness is a pod that records its own life, so that what ran can be judged without the brokers' books.
//
// It runs for the duration that is its argument, and all that time appends lines to the file that WITNESS_RECORDS
// names. The default is /records/pods, which the clusters of deploy/compose share. Package record has the format.
package main

import (
	"cmp"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster-sched/muster/test/internal/record"
)

// interval is the time between two signs of life.
const interval = 50 * time.Millisecond

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// A witness that is told to stop stays for as long as it may, which gives an overlap the best chance to show.
	toldToStop := make(chan os.Signal, 1)
	signal.Notify(toldToStop, syscall.SIGTERM)

	duration, err := time.ParseDuration(os.Args[len(os.Args)-1])
	if err != nil {
		return err
	}
	pod, err := identity()
	if err != nil {
		return err
	}
	path := cmp.Or(os.Getenv(record.FileVariable), "/records/pods")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()

	end := time.Now().Add(duration)
	for time.Now().Before(end) {
		if err := record.Append(file, record.Line{Pod: pod}); err != nil {
			return err
		}
		time.Sleep(interval)
	}
	return record.Append(file, record.Line{Pod: pod, Completed: len(toldToStop) == 0})
}

// identity returns what the environment tells a pod of itself.
func identity() (record.Pod, error) {
	pod := record.Pod{
		Job:     os.Getenv("MUSTER_JOB"),
		JobID:   os.Getenv("MUSTER_JOB_ID"),
		Cluster: os.Getenv("MUSTER_CLUSTER"),
		Node:    os.Getenv("MUSTER_NODE"),
		Process: rand.Uint64(),
	}
	if task, isTask := os.LookupEnv("MUSTER_TASK"); isTask {
		pod.Job += ":" + task
	}
	for name, into := range map[string]*int32{"MUSTER_ATTEMPT": &pod.Attempt, "RANK": &pod.Rank, "WORLD_SIZE": &pod.Size} {
		if _, err := fmt.Sscan(os.Getenv(name), into); err != nil {
			return pod, fmt.Errorf("the variable %s is no number (%w); run witness as a pod of Muster's", name, err)
		}
	}
	return pod, nil
}
