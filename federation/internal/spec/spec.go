// Package spec checks documents by themselves, whatever the state, and puts them in canonical form: defaults filled
// in, quantities and durations spelt one way, status dropped. Two documents mean the same if they are then equal.
package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/duration"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Limits on one document.
const (
	MaxBytes    = musterv1.MaxDocumentBytes
	MaxPodSets  = musterv1.MaxPodSets
	MaxPods     = musterv1.MaxPods
	MaxNodes    = 100_000
	MaxRetries  = 1_000
	MaxClusters = 1_000
	MaxDuration = time.Duration(state.Horizon)
)

// A grammar is what some kind of name may look like: a letter or digit, and then also its marks.
type grammar struct {
	marks string
	// levels means that each part between dots starts as a name does.
	levels  bool
	longest int
	advice  string
}

var (
	plainName = grammar{"-_", false, 63, `letters, digits, "-" and "_"`}
	dotted    = grammar{"-_.", false, 253, `letters, digits, "-", "_" and "."`}
	path      = grammar{"-_.", true, 253, `letters, digits, "-" and "_", with "." between levels`}
	person    = grammar{"-_.@", false, 253, `letters, digits, "-", "_", "." and "@"`}
	key       = grammar{"-_./", false, 253, `letters, digits, "-", "_", "." and "/"`}
)

// allows is a loop, because regular expressions took a fifth of the time that it takes to submit a job.
func (g grammar) allows(name string) bool {
	first := true
	for _, c := range name {
		isPlain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !isPlain && (first || !strings.ContainsRune(g.marks, c)) {
			return false
		}
		first = g.levels && c == '.'
	}
	return !first
}

// Document checks doc by the rules of a feature level, and rewrites it in canonical form. A refusal has all its faults.
func Document(doc *musterv1.Document, inForce uint32) *musterv1.Refusal {
	c := checker{level: inForce}
	switch kind := doc.GetKind().(type) {
	case *musterv1.Document_Job:
		c.job(kind.Job)
	case *musterv1.Document_Queue:
		c.queue(kind.Queue)
	case *musterv1.Document_Cluster:
		c.cluster(kind.Cluster)
	case *musterv1.Document_Reservation:
		c.reservation(kind.Reservation)
	default:
		c.fail("kind", "is missing; write Job, Queue, Cluster or Reservation")
	}
	if size := proto.Size(doc); size > MaxBytes {
		c.fail("", "the document takes %d bytes, and the limit is %d; move large values to a file that the pods read", size, MaxBytes)
	}
	return c.faults.Refusal()
}

// A checker has the rules. Level 1 stores a document's first fault, so the order of its rules never changes.
type checker struct {
	faults fault.List
	level  uint32
}

// first is for what is no document of a file, and so needs no list of faults.
func (c *checker) first() *musterv1.Refusal { return fault.First(c.faults.Refusal()) }

func (c *checker) fail(field, format string, args ...any) {
	c.faults.Add(Invalid(field, fmt.Sprintf(format, args...)))
}

// failAll adds the faults that package podspec has found in the fields that begin with at. The refusal may be nil.
func (c *checker) failAll(at string, refusal *musterv1.Refusal) {
	c.faults.Add(fault.Edit(refusal, func(r *musterv1.Refusal) {
		r.Field = at + r.GetField()
		r.Cause = &musterv1.Cause{Code: string(cause.InvalidField), Args: r.GetCause().GetArgs()}
	}))
}

// Invalid refuses a request for a fault that it has by itself.
func Invalid(field, message string) *musterv1.Refusal {
	refusal := cause.InvalidField.Invalid(field, nil)
	refusal.Message = message
	return refusal
}

func (c *checker) name(field, name string, g grammar) {
	switch {
	case name == "":
		c.fail(field, "is missing; give a name")
	case len(name) > g.longest:
		c.fail(field, "%.20q... has %d characters; use at most %d", name, len(name), g.longest)
	case !g.allows(name):
		c.fail(field, "%q is not a valid name; use %s, and start with a letter or digit", name, g.advice)
	}
}

func (c *checker) labels(field string, labels map[string]string) {
	if len(labels) > musterv1.MaxLabels {
		c.fail(field, "there are %d, and the limit is %d; use fewer", len(labels), musterv1.MaxLabels)
	}
	for _, name := range sortedKeys(labels) {
		c.name(field+"."+name, name, key)
		if value := labels[name]; len(value) > key.longest {
			c.fail(field+"."+name, "the value has %d characters; use at most %d", len(value), key.longest)
		}
	}
}

// quantities returns the amounts that are valid, by resource name.
func (c *checker) quantities(field string, quantities map[string]string) map[string]int64 {
	amounts := make(map[string]int64, len(quantities))
	for _, name := range sortedKeys(quantities) {
		c.name(field+"."+name, name, key)
		amount, err := Amount(name, quantities[name])
		if err != nil {
			c.fail(field+"."+name, "%v", err)
			continue
		}
		amounts[name], quantities[name] = amount, resource.Format(name, amount)
	}
	return amounts
}

// count fills in a number that is absent, and returns it. For one that is out of range it returns the nearest that is not, so
// that no fault follows from that one.
func (c *checker) count(field string, n **int32, absent, most int32) int32 {
	if *n == nil {
		*n = &absent
	}
	c.between(field, **n, 1, most)
	return min(max(**n, 1), most)
}

func (c *checker) between(field string, n, least, most int32) {
	if n < least || n > most {
		c.fail(field, "%d is out of range; write a number from %d to %d", n, least, most)
	}
}

func (c *checker) duration(field string, text *string, least time.Duration) time.Duration {
	parse := duration.Parse
	if c.level < level.JobOptions {
		parse = time.ParseDuration
	}
	d, err := parse(*text)
	switch {
	case err != nil:
		c.fail(field, "%q is not a duration; write one like 90s, 15m or 48h", *text)
	case d < least || d > MaxDuration:
		c.fail(field, "%s is out of range; write a duration from %v to %.0fh", *text, least, MaxDuration.Hours())
	default:
		*text = state.FormatDuration(d)
		return d
	}
	return 0
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}
