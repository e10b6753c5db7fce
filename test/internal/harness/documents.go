package harness

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	// PrimesJob is the file of an example gang, which needs all three clusters of the examples' fleet.
	PrimesJob = "deploy/examples/primes/job.yaml"
	// PrimesAnswer is what its rank 0 prints.
	PrimesAnswer = "all 7 ranks reached rank 0: there are 5761455 primes below 100000000"
)

// Script returns a job whose pods each take 1 CPU and run a shell script. More holds further fields, as "retries: 2".
func Script(name string, pods int, text string, more ...string) string {
	return fmt.Sprintf("{kind: Job, name: %s, podSets: [{count: %d, resources: {cpu: 1}, command: [sh, -c, %q]}], %s}",
		name, pods, text, strings.Join(more, ", "))
}

// WaitingJobs returns a list of n jobs that are too large to start.
func WaitingJobs(n int, queue string) string {
	return strings.Repeat("- {kind: Job, queue: "+queue+", podSets: [{resources: {cpu: 999}, command: [true]}]}\n", n)
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// Examples returns the YAML blocks of a page of the docs, with their dates moved into next year.
func Examples(page string) (blocks []string) {
	nextYear := fmt.Sprint(time.Now().Year()+1, "-")
	for _, match := range yamlBlock.FindAllStringSubmatch(Read(page), -1) {
		blocks = append(blocks, strings.ReplaceAll(match[1], "2027-", nextYear))
	}
	return blocks
}
