package document

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/proto/musterv1"
)

// These bound what aliases can make of a few lines.
const (
	maxNodes      = 100_000
	maxMergeDepth = 16
	maxDepth      = 32
)

// A walker goes through the YAML tree of one document. It notes each fault, leaves that value out, and goes on.
type walker struct {
	nodesLeft int
	// path has the keys, each after a dot, and the indexes that lead to the node at hand.
	path   []string
	faults []placedFault
}

func newWalker() walker { return walker{nodesLeft: maxNodes} }

func (w *walker) enterKey(key string) { w.path = append(w.path, ".", key) }
func (w *walker) enterItem(i int)     { w.path = append(w.path, "", "["+strconv.Itoa(i)+"]") }
func (w *walker) leave()              { w.path = w.path[:len(w.path)-2] }

// field names the node at hand, as a refusal does.
func (w *walker) field() string { return strings.TrimPrefix(strings.Join(w.path, ""), ".") }

func (w *walker) fail(node *yaml.Node, format string, args ...any) {
	if len(w.faults) > musterv1.MaxFaults {
		w.nodesLeft = -1
		return
	}
	if field := w.field(); !w.hasFault(field) {
		w.faults = append(w.faults, placedFault{at: node, field: field, message: fmt.Sprintf(format, args...)})
	}
}

// failKey is fail for an entry of the mapping at hand.
func (w *walker) failKey(key string, node *yaml.Node, format string, args ...any) {
	w.enterKey(key)
	w.fail(node, format, args...)
	w.leave()
}

func (w *walker) hasFault(field string) bool {
	return slices.ContainsFunc(w.faults, func(f placedFault) bool { return fault.Overlap(f.field, field) })
}

// hasGivenUp reports whether the rest of the document goes unread.
func (w *walker) hasGivenUp() bool { return w.nodesLeft < 0 }

// spend counts a node and its children, and reports whether they may be read.
func (w *walker) spend(node *yaml.Node) bool {
	if w.hasGivenUp() {
		return false
	}
	w.nodesLeft -= 1 + len(node.Content)
	if w.hasGivenUp() {
		w.fail(node, "the document has more than %d values, with its aliases expanded; make it smaller", maxNodes)
	}
	return !w.hasGivenUp()
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

type pair struct{ key, value *yaml.Node }

func lookUp(pairs []pair, key string) *yaml.Node {
	if i := slices.IndexFunc(pairs, func(p pair) bool { return p.key.Value == key }); i >= 0 && !isNull(pairs[i].value) {
		return pairs[i].value
	}
	return nil
}

// pairsOf returns the entries that a node has, if it is a mapping.
func pairsOf(node *yaml.Node) []pair {
	w := newWalker()
	return w.pairs(node, 0)
}

// pairs returns a mapping's own entries, then those that it merges in with "<<" and does not override.
func (w *walker) pairs(node *yaml.Node, depth int) []pair {
	switch {
	case node.Kind != yaml.MappingNode:
		w.fail(node, "must be a mapping; write `name: value` pairs, with a space after each colon")
		return nil
	case depth > maxMergeDepth:
		w.fail(node, "merges itself, or more than %d mappings one within another; spell it out", maxMergeDepth)
		return nil
	case !w.spend(node):
		return nil
	}
	var merged []*yaml.Node
	pairs, seen := make([]pair, 0, len(node.Content)/2), map[string]int{}
	for entry := range slices.Chunk(node.Content, 2) {
		key, value := resolve(entry[0]), resolve(entry[1])
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			w.fail(key, "has a key that is not text; put quotes around text with { or [")
		case seen[key.Value] > 0:
			w.failKey(key.Value, key, "is also given on line %d; remove one, or put a line of --- between two documents", seen[key.Value])
			if key.Value == "kind" || key.Value == "apiVersion" {
				return pairs // What follows is another document.
			}
		default:
			pairs, seen[key.Value] = append(pairs, pair{key, value}), key.Line
		}
	}
	for _, other := range merged {
		for _, p := range w.pairs(resolve(other), depth+1) {
			if seen[p.key.Value] == 0 {
				pairs, seen[p.key.Value] = append(pairs, p), p.key.Line
			}
		}
	}
	return pairs
}

// isPlain reports whether a single value has no tag that would change its meaning. If it has one, that is a fault.
func (w *walker) isPlain(node *yaml.Node) bool {
	hasTag := node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str"
	if hasTag {
		w.fail(node, "has the YAML tag %.64q; put quotes around text that starts with !", node.Tag)
	}
	return !hasTag
}

// untyped reads a part of a Kubernetes object. Its single values stay text, until package podspec gives them their types.
func (w *walker) untyped(node *yaml.Node, depth int) *structpb.Value {
	switch {
	case depth > maxDepth:
		w.fail(node, "is more than %d levels deep, or holds itself; spell it out", maxDepth)
		w.nodesLeft = -1
	case node.Kind == yaml.MappingNode:
		return structpb.NewStructValue(w.untypedObject(w.pairs(node, 0), depth))
	case node.Kind == yaml.SequenceNode && w.spend(node):
		list := new(structpb.ListValue)
		for i, item := range node.Content {
			w.enterItem(i)
			list.Values = append(list.Values, w.untyped(resolve(item), depth+1))
			w.leave()
		}
		return structpb.NewListValue(list)
	case node.Kind == yaml.ScalarNode && !isNull(node) && w.isPlain(node):
		return structpb.NewStringValue(node.Value)
	}
	return structpb.NewNullValue()
}

func (w *walker) untypedObject(pairs []pair, depth int) *structpb.Struct {
	object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for _, p := range pairs {
		w.enterKey(p.key.Value)
		object.Fields[p.key.Value] = w.untyped(p.value, depth+1)
		w.leave()
	}
	return object
}
