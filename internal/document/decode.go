package document

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/musterv1"
)

// These bound what aliases can make of a few lines.
const (
	maxNodes      = 100_000
	maxMergeDepth = 16
	maxDepth      = 32
)

// A decoder reads one document.
type decoder struct{ nodesLeft int }

func newDecoder() *decoder { return &decoder{maxNodes} }

type pair struct{ key, value *yaml.Node }

// decode also returns warnings.
func decode(node *yaml.Node, check Check) (*musterv1.Document, []string, *fault) {
	d := newDecoder()
	pairs, fault := d.pairs(node, 0)
	if fault != nil {
		return nil, nil, fault
	}
	switch version := lookUp(pairs, "apiVersion"); {
	case isBatch(pairs):
		return d.batch(node, check)
	case version != nil && version.Value != "muster/v1":
		return nil, nil, faultAt(version, "%.64q is not supported here; write a muster/v1 document, or a batch/v1 Job", version.Value).under("apiVersion")
	}
	doc, fault := d.document(node, pairs)
	return doc, nil, fault
}

func isBatch(pairs []pair) bool {
	version, kind := lookUp(pairs, "apiVersion"), lookUp(pairs, "kind")
	return version != nil && kind != nil && version.Value == batchVersion && strings.EqualFold(kind.Value, "Job")
}

func (d *decoder) batch(node *yaml.Node, check Check) (*musterv1.Document, []string, *fault) {
	object, unread := d.untyped(node, 0)
	if unread != nil {
		return nil, nil, unread
	}
	doc, warnings, refusal := fromBatch(object.GetStructValue().AsMap(), check)
	if refusal != nil {
		return nil, nil, faultOf(refusal, node, refusal.GetField())
	}
	return doc, warnings, nil
}

func (d *decoder) document(node *yaml.Node, pairs []pair) (*musterv1.Document, *fault) {
	kind := lookUp(pairs, "kind")
	if kind == nil {
		return nil, faultAt(node, "is missing; write Job, Queue, Cluster or Reservation").under("kind")
	}
	doc := new(musterv1.Document)
	field := doc.ProtoReflect().Descriptor().Fields().ByJSONName(strings.ToLower(kind.Value))
	if field == nil {
		hint := suggest.Hint(kind.Value, []string{"Job", "Queue", "Cluster", "Reservation"})
		return nil, faultAt(kind, "%.64q is not supported%s; write Job, Queue, Cluster or Reservation", kind.Value, hint).under("kind")
	}
	pairs = slices.DeleteFunc(pairs, func(p pair) bool {
		return p.key.Value == "apiVersion" || p.key.Value == "kind" || p.key.Value == "status"
	})
	return doc, d.message(doc.ProtoReflect().Mutable(field).Message(), pairs)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func lookUp(pairs []pair, key string) *yaml.Node {
	if i := slices.IndexFunc(pairs, func(p pair) bool { return p.key.Value == key }); i >= 0 && !isNull(pairs[i].value) {
		return pairs[i].value
	}
	return nil
}

func (d *decoder) spend(node *yaml.Node) *fault {
	if d.nodesLeft -= 1 + len(node.Content); d.nodesLeft < 0 {
		return faultAt(node, "the document has more than %d values, with its aliases expanded; make it smaller", maxNodes)
	}
	return nil
}

// pairs returns a mapping's own entries, then those that it merges in with "<<" and does not override.
func (d *decoder) pairs(node *yaml.Node, depth int) ([]pair, *fault) {
	switch {
	case node.Kind != yaml.MappingNode:
		return nil, faultAt(node, "must be a mapping; write `name: value` pairs, with a space after each colon")
	case depth > maxMergeDepth:
		return nil, faultAt(node, "merges itself, or more than %d mappings one within another; spell it out", maxMergeDepth)
	}
	if fault := d.spend(node); fault != nil {
		return nil, fault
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
			return nil, faultAt(key, "has a key that is not text; put quotes around text with { or [")
		case seen[key.Value] > 0:
			return nil, faultAt(key, "is also given on line %d; remove one, or put a line of --- between two documents", seen[key.Value]).under(key.Value)
		default:
			pairs, seen[key.Value] = append(pairs, pair{key, value}), key.Line
		}
	}
	for _, other := range merged {
		inherited, fault := d.pairs(resolve(other), depth+1)
		if fault != nil {
			return nil, fault
		}
		for _, p := range inherited {
			if seen[p.key.Value] == 0 {
				pairs, seen[p.key.Value] = append(pairs, p), p.key.Line
			}
		}
	}
	return pairs, nil
}

func (d *decoder) message(m protoreflect.Message, pairs []pair) *fault {
	fields := m.Descriptor().Fields()
	for _, p := range pairs {
		field := fields.ByJSONName(p.key.Value)
		if field == nil {
			var known []string
			for _, field := range written(m.Descriptor()) {
				known = append(known, field.JSONName())
			}
			hint := suggest.Hint(p.key.Value, known)
			return faultAt(p.key, "is not a field of a %s%s; use one of %s", m.Descriptor().Name(), hint, strings.Join(known, ", ")).under(p.key.Value)
		}
		if fault := d.field(m, field, p.value); fault != nil {
			return fault.under(p.key.Value)
		}
	}
	return nil
}

func (d *decoder) field(m protoreflect.Message, field protoreflect.FieldDescriptor, node *yaml.Node) *fault {
	switch {
	case isNull(node):
		return nil
	case field.IsMap():
		return d.entries(m.Mutable(field).Map(), field.MapValue(), node)
	case field.IsList():
		return d.list(m.Mutable(field).List(), field, node)
	}
	value, fault := d.value(m.NewField(field), field, node)
	if fault == nil {
		m.Set(field, value)
	}
	return fault
}

func (d *decoder) entries(entries protoreflect.Map, field protoreflect.FieldDescriptor, node *yaml.Node) *fault {
	pairs, fault := d.pairs(node, 0)
	for _, p := range pairs {
		value := entries.NewValue()
		if !isNull(p.value) {
			if value, fault = d.value(value, field, p.value); fault != nil {
				return fault.under(p.key.Value)
			}
		}
		entries.Set(protoreflect.ValueOfString(p.key.Value).MapKey(), value)
	}
	return fault
}

func (d *decoder) list(list protoreflect.List, field protoreflect.FieldDescriptor, node *yaml.Node) *fault {
	if node.Kind != yaml.SequenceNode {
		return faultAt(node, "must be a list; write [first, second], or start each item with a dash")
	}
	if fault := d.spend(node); fault != nil {
		return fault
	}
	for i, item := range node.Content {
		value, fault := d.value(list.NewElement(), field, resolve(item))
		if fault != nil {
			return fault.under("[" + strconv.Itoa(i) + "]")
		}
		list.Append(value)
	}
	return nil
}

// value reads one value of a field's type. If that is a message, it fills the empty one given.
func (d *decoder) value(empty protoreflect.Value, field protoreflect.FieldDescriptor, node *yaml.Node) (protoreflect.Value, *fault) {
	switch kind := field.Kind(); {
	case isUntyped(field) && node.Kind == yaml.MappingNode:
		object, fault := d.untyped(node, 0)
		return protoreflect.ValueOfMessage(object.GetStructValue().ProtoReflect()), fault
	case kind == protoreflect.MessageKind:
		pairs, fault := d.pairs(node, 0)
		if fault == nil {
			fault = d.message(empty.Message(), pairs)
		}
		return empty, fault
	case node.Kind != yaml.ScalarNode:
		return empty, faultAt(node, `must be a single value; put quotes around text with ": ", { or [`)
	case checkTag(node) != nil:
		return empty, checkTag(node)
	case kind == protoreflect.BoolKind:
		if b, ok := podspec.Truths[strings.ToLower(node.Value)]; ok {
			return protoreflect.ValueOfBool(b), nil
		}
		return empty, faultAt(node, "%.64q is not a truth value; write true or false", node.Value)
	case kind == protoreflect.Int32Kind:
		n, err := strconv.ParseFloat(node.Value, 64)
		if err != nil || n != math.Trunc(n) {
			return empty, faultAt(node, "%.64q is not a whole number; write one like 8", node.Value)
		}
		if n < math.MinInt32 || n > math.MaxInt32 {
			return empty, faultAt(node, "%.64s is out of range; write a smaller number", node.Value)
		}
		return protoreflect.ValueOfInt32(int32(n)), nil
	}
	return protoreflect.ValueOfString(node.Value), nil
}

// untyped reads a part of a Kubernetes object. Its single values stay text, until package podspec gives them their types.
func (d *decoder) untyped(node *yaml.Node, depth int) (*structpb.Value, *fault) {
	switch {
	case depth > maxDepth:
		return nil, faultAt(node, "is more than %d levels deep, or holds itself; spell it out", maxDepth)
	case isNull(node):
		return structpb.NewNullValue(), nil
	case node.Kind == yaml.ScalarNode:
		return structpb.NewStringValue(node.Value), checkTag(node)
	case node.Kind == yaml.SequenceNode:
		list, fault := new(structpb.ListValue), d.spend(node)
		for i := 0; i < len(node.Content) && fault == nil; i++ {
			item, fault := d.untyped(resolve(node.Content[i]), depth+1)
			if fault != nil {
				return nil, fault.under("[" + strconv.Itoa(i) + "]")
			}
			list.Values = append(list.Values, item)
		}
		return structpb.NewListValue(list), fault
	}
	object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	pairs, fault := d.pairs(node, 0)
	for _, p := range pairs {
		if object.Fields[p.key.Value], fault = d.untyped(p.value, depth+1); fault != nil {
			return nil, fault.under(p.key.Value)
		}
	}
	return structpb.NewStructValue(object), fault
}

func checkTag(node *yaml.Node) *fault {
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		return faultAt(node, "has the YAML tag %.64q; put quotes around text that starts with !", node.Tag)
	}
	return nil
}
