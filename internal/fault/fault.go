// Package fault gathers what is wrong with a request, so that one refusal can name it all.
package fault

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A List keeps faults in the order in which they are found, up to musterv1.MaxFaults. The zero value is an empty one.
//
// One mistake often breaks several rules. So the list keeps only the first fault of a field, and none of the fields
// around it or within it. That lets rules read as a list, with no care for each other.
type List struct {
	faults     []*musterv1.Refusal
	incomplete bool
}

// Fail adds a fault of a field.
func (l *List) Fail(field, format string, args ...any) {
	l.Add(&musterv1.Refusal{Field: strings.TrimPrefix(field, "."), Message: fmt.Sprintf(format, args...)})
}

// Add takes each fault of a refusal, which may be nil.
func (l *List) Add(refusal *musterv1.Refusal) {
	for _, fault := range Each(refusal) {
		switch {
		case l.has(fault.GetDocument(), fault.GetField()):
		case len(l.faults) == musterv1.MaxFaults:
			l.incomplete = true
		default:
			l.faults = append(l.faults, fault)
		}
	}
	l.incomplete = l.incomplete || refusal.GetIncomplete()
}

// Has reports whether a field of the first document has a fault, or one around it or within it does.
func (l *List) Has(field string) bool { return l.has(0, field) }

func (l *List) has(document int32, field string) bool {
	return slices.ContainsFunc(l.faults, func(fault *musterv1.Refusal) bool {
		return fault.GetDocument() == document && Overlap(fault.GetField(), field)
	})
}

// IsEmpty reports whether no fault was found.
func (l *List) IsEmpty() bool { return len(l.faults) == 0 }

// IsFull reports whether the list has had to leave a fault out, so that to look for more is of no use.
func (l *List) IsFull() bool { return l.incomplete }

// Refusal returns the first fault with the others in it, or nil.
func (l *List) Refusal() *musterv1.Refusal {
	if l.IsEmpty() {
		return nil
	}
	first := proto.CloneOf(l.faults[0])
	first.Others, first.Incomplete = slices.Clone(l.faults[1:]), l.incomplete
	return first
}

// Each returns the faults of a refusal, which may be nil, one by one.
func Each(refusal *musterv1.Refusal) []*musterv1.Refusal {
	if refusal == nil {
		return nil
	}
	return append([]*musterv1.Refusal{First(refusal)}, refusal.GetOthers()...)
}

// First returns a refusal, which may be nil, without its other faults.
func First(refusal *musterv1.Refusal) *musterv1.Refusal {
	if refusal == nil {
		return nil
	}
	return &musterv1.Refusal{
		Kind: refusal.Kind, Document: refusal.Document, Field: refusal.Field, Message: refusal.Message, Cause: refusal.Cause,
	}
}

// Edit changes each fault of a refusal in place, and returns the refusal, which may be nil.
func Edit(refusal *musterv1.Refusal, edit func(*musterv1.Refusal)) *musterv1.Refusal {
	if refusal != nil {
		edit(refusal)
	}
	for _, other := range refusal.GetOthers() {
		edit(other)
	}
	return refusal
}

// Overlap reports whether two fields are the same, or one lies within the other, as "podSets[0].count" does in "podSets".
func Overlap(a, b string) bool { return isWithin(a, b) || isWithin(b, a) }

func isWithin(inner, outer string) bool {
	rest, ok := strings.CutPrefix(inner, outer)
	return ok && (outer == "" || rest == "" || rest[0] == '.' || rest[0] == '[')
}
