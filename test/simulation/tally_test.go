package simulation

import (
	"fmt"
	"io"

	"github.com/muster-sched/muster/internal/bound"
)

// A topic is something that seeds must cover. It is drawn when a seed chooses it, and reached when it has had its effect:
// a job with that feature was placed, the command was carried out, or the fault has hit something. An outcome is only
// reached, since the product chooses it.
//
// Declare each beside the code that draws it. The test fails if one that is declared is never reached.
type topic struct {
	kind, name string
}

const outcomeKind, totalKind = "outcome", "core-seconds"

var topics []*topic

func declare(kind, name string) *topic {
	t := &topic{kind, name}
	topics = append(topics, t)
	return t
}

func feature(name string) *topic { return declare("feature", name) }
func fault(name string) *topic   { return declare("fault", name) }
func outcome(name string) *topic { return declare(outcomeKind, name) }

// coreSeconds declares a sum of those, which is printed like an outcome.
func coreSeconds(name string) *topic { return declare(totalKind, name) }

func (t *topic) isDrawn() bool { return t.kind != outcomeKind && t.kind != totalKind }

var boundTopics = func() (all [bound.Count]*topic) {
	for b := range bound.Count {
		all[b] = declare("lowered bound", b.String())
	}
	return all
}()

type count struct{ drawn, reached int }

type tally map[*topic]count

func (t tally) draw(of *topic)  { t.add(of, count{drawn: 1}) }
func (t tally) reach(of *topic) { t.add(of, count{reached: 1}) }

func (t tally) add(of *topic, more count) {
	t[of] = count{t[of].drawn + more.drawn, t[of].reached + more.reached}
}

// missed names the topics that were never drawn or never reached.
func (t tally) missed() (names []string) {
	for _, of := range topics {
		if t[of].reached == 0 || t[of].drawn == 0 && of.isDrawn() {
			names = append(names, of.name)
		}
	}
	return names
}

func (t tally) print(out io.Writer) {
	for _, kind := range []string{"feature", "fault", "lowered bound", outcomeKind, totalKind} {
		fmt.Fprintf(out, "\n%9s %9s  %s\n", "drawn", "reached", kind)
		for _, of := range topics {
			drawn := fmt.Sprint(t[of].drawn)
			if !of.isDrawn() {
				drawn = "-"
			}
			if of.kind == kind {
				fmt.Fprintf(out, "%9s %9d  %s\n", drawn, t[of].reached, of.name)
			}
		}
	}
}
