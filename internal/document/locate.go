package document

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Faults is the error for a file whose documents are refused. It has a line for each fault, in the order of the file.
type Faults []string

func (f Faults) Error() string { return strings.Join(f, "\n") }

// limited keeps no more lines than a refusal has faults. It adds one if the file may have others.
func (f Faults) limited(mayHaveMore bool) Faults {
	if len(f) > musterv1.MaxFaults {
		f, mayHaveMore = f[:musterv1.MaxFaults], true
	}
	if mayHaveMore && len(f) > 1 {
		f = append(f, "the file may have more faults than these")
	}
	return f
}

// A placedFault is what is wrong with one field of a document, and where that stands.
type placedFault struct {
	at             *yaml.Node
	field, message string
}

// place finds a fault of a document at the field that is given.
func place(refusal *musterv1.Refusal, document *yaml.Node, field string) placedFault {
	at := find(document, field)
	return placedFault{at: at, field: field, message: podspec.Hinted(refusal, at.Value)}
}

// Locate says where in the file each fault of a refusal of its documents is. It returns any other error as it is.
func (f *File) Locate(err error) error {
	refusal := musterv1.AsRefusal(err)
	if refusal == nil {
		return err
	}
	byDocument := map[int][]*musterv1.Refusal{}
	for _, found := range fault.Each(refusal) {
		byDocument[int(found.GetDocument())] = append(byDocument[int(found.GetDocument())], found)
	}
	// Trees take many times the room of their text, so they are made again rather than kept.
	var lines Faults
	index := 0
	for node, unreadable := range f.nodes() {
		if unreadable != nil || len(byDocument) == 0 {
			break
		}
		if faults := byDocument[index]; faults != nil {
			lines = append(lines, f.describe(index, node, placeAll(faults, node))...)
			delete(byDocument, index)
		}
		index++
	}
	if lines == nil {
		return err
	}
	return lines.limited(refusal.GetIncomplete())
}

// placeAll takes faults in the terms of muster/v1, whatever the document is written in.
func placeAll(faults []*musterv1.Refusal, document *yaml.Node) (placed []placedFault) {
	for _, found := range faults {
		field := found.GetField()
		if isBatch(pairsOf(document)) {
			field = batchField(field)
		}
		placed = append(placed, place(found, document, field))
	}
	return placed
}

// find returns the node of a field such as "podSets[0].minCount", or of as much of it as the file has.
func find(node *yaml.Node, field string) *yaml.Node {
	found, rest := node, ""
	for i, item := range resolve(node).Content {
		if after, ok := strings.CutPrefix(field, "["+strconv.Itoa(i)+"]"); ok && resolve(node).Kind == yaml.SequenceNode {
			return find(item, strings.TrimPrefix(after, "."))
		}
	}
	for _, p := range pairsOf(resolve(node)) {
		switch after, ok := strings.CutPrefix(field, p.key.Value); {
		case ok && after == "":
			return p.key
		case ok && (after[0] == '.' || after[0] == '['):
			found, rest = p.value, strings.TrimPrefix(after, ".")
		}
	}
	if rest == "" {
		return found
	}
	return find(found, rest)
}

// describe returns a line for each fault of one document.
func (f *File) describe(index int, document *yaml.Node, faults []placedFault) (lines Faults) {
	slices.SortStableFunc(faults, func(a, b placedFault) int { return cmp.Or(a.at.Line-b.at.Line, a.at.Column-b.at.Column) })
	for _, found := range faults {
		what := "document " + strconv.Itoa(index+1)
		if found.field != "kind" {
			what += identify(document)
		}
		if found.field != "" {
			what += ": " + strings.Trim(fmt.Sprintf("%.300q", found.field), `"`)
		}
		lines = append(lines, fmt.Sprintf("%s:%d:%d: %s: %s", f.name, found.at.Line, found.at.Column, what, found.explanation()))
	}
	return lines
}

// identify returns a document's kind and name in brackets, as far as it has them.
func identify(document *yaml.Node) string {
	pairs := pairsOf(document)
	kind := lookUp(pairs, "kind")
	if metadata := lookUp(pairs, "metadata"); metadata != nil {
		pairs = pairsOf(metadata)
	}
	name := lookUp(pairs, "name")
	switch {
	case kind == nil:
		return ""
	case name == nil:
		return fmt.Sprintf(" (%.20s)", kind.Value)
	}
	return fmt.Sprintf(" (%.20s %.64q)", kind.Value, name.Value)
}

// explanation is the message, unless the fault is in bare text that has a no-break space. Nobody sees that, so it is named instead.
func (f placedFault) explanation() string {
	if f.at.Style == 0 && strings.Contains(f.at.Value, noBreakSpace) {
		return noBreakHint
	}
	return f.message
}
