package document

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A fault is what is wrong with one field of a document.
type fault struct {
	at             *yaml.Node
	field, message string
}

func faultAt(node *yaml.Node, format string, args ...any) *fault {
	return &fault{at: node, message: fmt.Sprintf(format, args...)}
}

// faultOf returns a refusal of a document as a fault of the field that is given.
func faultOf(refusal *musterv1.Refusal, document *yaml.Node, field string) *fault {
	at := find(document, field)
	return &fault{at: at, field: field, message: podspec.Hinted(refusal, at.Value)}
}

// under puts a key or an index in front of the fault's field.
func (f *fault) under(step string) *fault {
	if f.field != "" && f.field[0] != '[' {
		step += "."
	}
	f.field = step + f.field
	return f
}

// Locate says where in the file a refusal of its documents points. It returns any other error as it is.
func (f *File) Locate(err error) error {
	refusal := musterv1.AsRefusal(err)
	if refusal == nil {
		return err
	}
	// Trees take many times the room of their text, so they are made again rather than kept.
	index := 0
	for node, unreadable := range f.nodes() {
		if unreadable == nil && index == int(refusal.GetDocument()) {
			field := refusal.GetField()
			if pairs, _ := newDecoder().pairs(node, 0); isBatch(pairs) {
				field = batchField(field)
			}
			return f.describe(index, node, faultOf(refusal, node, field))
		}
		index++
	}
	return err
}

// find returns the node of a field such as "podSets[0].minCount", or of as much of it as the file has.
func find(node *yaml.Node, field string) *yaml.Node {
	found, rest := node, ""
	pairs, _ := newDecoder().pairs(resolve(node), 0)
	for i, item := range resolve(node).Content {
		if after, ok := strings.CutPrefix(field, "["+strconv.Itoa(i)+"]"); ok && resolve(node).Kind == yaml.SequenceNode {
			return find(item, strings.TrimPrefix(after, "."))
		}
	}
	for _, p := range pairs {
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

func (f *File) describe(index int, document *yaml.Node, fault *fault) error {
	pairs, _ := newDecoder().pairs(document, 0)
	what := "document " + strconv.Itoa(index+1)
	kind := lookUp(pairs, "kind")
	if metadata := lookUp(pairs, "metadata"); metadata != nil {
		pairs, _ = newDecoder().pairs(metadata, 0)
	}
	switch name := lookUp(pairs, "name"); {
	case kind == nil || fault.field == "kind":
	case name == nil:
		what += fmt.Sprintf(" (%.20s)", kind.Value)
	default:
		what += fmt.Sprintf(" (%.20s %.64q)", kind.Value, name.Value)
	}
	if fault.field != "" {
		what += ": " + strings.Trim(fmt.Sprintf("%.300q", fault.field), `"`)
	}
	return fmt.Errorf("%s:%d:%d: %s: %s", f.name, fault.at.Line, fault.at.Column, what, fault.explanation())
}

// explanation is the message, unless the fault is in bare text that has a no-break space. Nobody sees that, so it is named instead.
func (f *fault) explanation() string {
	if f.at.Style == 0 && strings.Contains(f.at.Value, noBreakSpace) {
		return noBreakHint
	}
	return f.message
}
