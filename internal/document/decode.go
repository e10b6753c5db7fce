package document

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/musterv1"
)

var kinds = []string{"Job", "Queue", "Cluster", "Reservation"}

// A decoder reads one document.
type decoder struct {
	walker
	root  *yaml.Node
	check Check
	// doc is a muster/v1 document as far as it could be read, or a batch/v1 Job that has been converted, or nil.
	doc      *musterv1.Document
	wasBatch bool
	warnings []string
	// meant has the fields that unknown ones were probably meant to be. That they are missing is no further fault.
	meant []string
}

func decode(root *yaml.Node, check Check) *decoder {
	d := &decoder{walker: newWalker(), root: root, check: check}
	pairs := d.pairs(root, 0)
	version, kind := lookUp(pairs, "apiVersion"), lookUp(pairs, "kind")
	switch {
	case d.hasGivenUp() || root.Kind != yaml.MappingNode:
	case isBatch(pairs):
		d.batch(pairs)
	case version == nil && kind != nil && kind.Value == "Job" && lookUp(pairs, "spec") != nil:
		d.failKey("apiVersion", root, "is missing, and a Job with a spec is one of Kubernetes; add `apiVersion: %s`", batchVersion)
	case version == nil || version.Value == "muster/v1":
		d.document(kind, pairs)
	case kind != nil && !slices.Contains(kinds, kind.Value):
		d.failKey("kind", kind, "%.64q %s", kind.Value, adviceFor(kind.Value))
	default:
		d.failKey("apiVersion", version, "%.64q is not supported here; write a muster/v1 document, or a batch/v1 Job", version.Value)
	}
	return d
}

// adviceFor says what to do with an object of Kubernetes that is not a Job.
func adviceFor(kind string) string {
	const giveToKubectl = "is for Kubernetes itself; take it out of this file, and give it to `kubectl apply` in each cluster, " +
		"with the jobs' namespace, which is muster-jobs unless an admin chose another"
	switch {
	case kind == "Service":
		return giveToKubectl + "; a Job's subdomain needs none, since Muster makes that one"
	case kind == "Pod" || strings.Contains(kind, "Job"):
		return "is not supported" + suggest.Hint(kind, kinds) + "; write a Job, since pods that `kubectl apply` starts are outside Muster's quotas"
	case kind == "LocalQueue" || kind == "ClusterQueue":
		return "is Kueue's; write a muster/v1 Queue, which holds over all clusters"
	}
	return giveToKubectl
}

func isBatch(pairs []pair) bool {
	version, kind := lookUp(pairs, "apiVersion"), lookUp(pairs, "kind")
	return version != nil && kind != nil && version.Value == batchVersion && strings.EqualFold(kind.Value, "Job")
}

func (d *decoder) batch(pairs []pair) {
	object := d.untypedObject(pairs, 0)
	if d.hasGivenUp() {
		return
	}
	d.wasBatch = true
	var refusal *musterv1.Refusal
	d.doc, d.warnings, refusal = fromBatch(object.AsMap(), d.check)
	d.addFaults(refusal)
}

// checkValues adds the faults of the values that were read. That is the brokers' job, unless the file cannot be sent to them.
func (d *decoder) checkValues() {
	if d.doc == nil || d.hasGivenUp() {
		return
	}
	doc := proto.CloneOf(d.doc)
	if job := doc.GetJob(); job != nil && job.GetName() == "" {
		job.Name = generatedName
	}
	d.addFaults(musterv1.AsRefusal(d.check(doc)))
}

// generatedName stands in for the name that the brokers give a job.
const generatedName = "generated"

// addFaults takes those faults of a refusal, which may be nil, that do not follow from a fault of the document's form.
func (d *decoder) addFaults(refusal *musterv1.Refusal) {
	for _, found := range fault.Each(refusal) {
		if meant := podspec.Meant(found); meant != "" {
			d.meant = append(d.meant, meant)
		}
		wasMisspelt := slices.ContainsFunc(d.meant, func(field string) bool { return fault.Overlap(field, found.GetField()) })
		if !wasMisspelt && !d.hasFault(found.GetField()) {
			d.faults = append(d.faults, place(found, d.root, found.GetField()))
		}
	}
	if refusal.GetIncomplete() {
		d.nodesLeft = -1
	}
}

func (d *decoder) document(kind *yaml.Node, pairs []pair) {
	if kind == nil {
		d.failKey("kind", d.root, "is missing; write Job, Queue, Cluster or Reservation")
		return
	}
	doc := new(musterv1.Document)
	field := doc.ProtoReflect().Descriptor().Fields().ByJSONName(strings.ToLower(kind.Value))
	if field == nil {
		d.failKey("kind", kind, "%.64q is not supported%s; write Job, Queue, Cluster or Reservation", kind.Value, suggest.Hint(kind.Value, kinds))
		return
	}
	status := lookUp(pairs, "status")
	pairs = slices.DeleteFunc(pairs, func(p pair) bool {
		return p.key.Value == "apiVersion" || p.key.Value == "kind" || p.key.Value == "status"
	})
	d.message(doc.ProtoReflect().Mutable(field).Message(), pairs)
	if job := doc.GetJob(); job != nil && status != nil {
		job.Status = identityIn(pairsOf(status))
	}
	d.doc = doc
}

// identityIn returns all that is read of a job's status: which job it is of. An admin's document may stand for that job.
func identityIn(status []pair) *musterv1.JobStatus {
	id, owner := lookUp(status, "id"), lookUp(status, "owner")
	if id == nil || owner == nil {
		return nil
	}
	return &musterv1.JobStatus{Id: id.Value, Owner: owner.Value}
}

func (d *decoder) message(m protoreflect.Message, pairs []pair) {
	for _, p := range pairs {
		field := m.Descriptor().Fields().ByJSONName(p.key.Value)
		if field == nil {
			d.unknownField(m.Descriptor(), p.key)
			continue
		}
		d.enterKey(p.key.Value)
		d.fill(m, field, p.value)
		d.leave()
	}
}

func (d *decoder) unknownField(m protoreflect.MessageDescriptor, key *yaml.Node) {
	if d.hasGivenUp() {
		return
	}
	var known []string
	for _, field := range written(m) {
		known = append(known, field.JSONName())
	}
	nearest := suggest.Nearest(key.Value, known)
	d.failKey(key.Value, key, "is not a field of %s %s%s; use one of %s", article(string(m.Name())), m.Name(), suggest.Ask(nearest), strings.Join(known, ", "))
	if nearest != "" {
		d.enterKey(nearest)
		d.meant = append(d.meant, d.field())
		d.leave()
	}
}

// allowedQueues is a list that means all queues when it is absent. The API cannot tell that from an empty one.
var allowedQueues = new(musterv1.PodAllowance).ProtoReflect().Descriptor().FullName().Append("queues")

func (d *decoder) fill(m protoreflect.Message, field protoreflect.FieldDescriptor, node *yaml.Node) {
	switch {
	case field.FullName() == allowedQueues && (isNull(node) || node.Kind == yaml.SequenceNode && len(node.Content) == 0):
		d.fail(node, "is empty, which could mean none or all; remove the entry, or leave `queues` out to allow every queue")
	case isNull(node):
	case field.IsMap():
		d.entries(m.Mutable(field).Map(), field.MapValue(), node)
	case field.IsList():
		d.list(m.Mutable(field).List(), field, node)
	default:
		if value, ok := d.value(m.NewField(field), field, node); ok {
			m.Set(field, value)
		}
	}
}

func (d *decoder) entries(entries protoreflect.Map, field protoreflect.FieldDescriptor, node *yaml.Node) {
	for _, p := range d.pairs(node, 0) {
		value := entries.NewValue()
		if !isNull(p.value) {
			d.enterKey(p.key.Value)
			value, _ = d.value(value, field, p.value)
			d.leave()
		}
		entries.Set(protoreflect.ValueOfString(p.key.Value).MapKey(), value)
	}
}

func (d *decoder) list(list protoreflect.List, field protoreflect.FieldDescriptor, node *yaml.Node) {
	if node.Kind != yaml.SequenceNode {
		d.fail(node, "must be a list; write [first, second], or start each item with a dash")
		return
	}
	if !d.spend(node) {
		return
	}
	for i, item := range node.Content {
		d.enterItem(i)
		value, _ := d.value(list.NewElement(), field, resolve(item)) // An empty one keeps the others in their places.
		list.Append(value)
		d.leave()
	}
}

// value reads one value of a field's type. If that is a message, it fills the empty one given. At a fault it returns the
// empty one, and false.
func (d *decoder) value(empty protoreflect.Value, field protoreflect.FieldDescriptor, node *yaml.Node) (protoreflect.Value, bool) {
	switch kind := field.Kind(); {
	case isUntyped(field) && node.Kind == yaml.MappingNode:
		return protoreflect.ValueOfMessage(d.untypedObject(d.pairs(node, 0), 0).ProtoReflect()), true
	case isRow(field):
		if node.Kind != yaml.SequenceNode {
			d.fail(node, "must be a list; write [first, second], or start each item with a dash")
		} else if row := d.untyped(node, 0).GetListValue(); row != nil {
			return protoreflect.ValueOfMessage(row.ProtoReflect()), true
		}
	case kind == protoreflect.MessageKind:
		d.message(empty.Message(), d.pairs(node, 0))
		return empty, node.Kind == yaml.MappingNode
	case node.Kind != yaml.ScalarNode:
		d.fail(node, `must be a single value; put quotes around text with ": ", { or [`)
	case !d.isPlain(node):
	case kind == protoreflect.BoolKind:
		if b, ok := podspec.Truths[strings.ToLower(node.Value)]; ok {
			return protoreflect.ValueOfBool(b), true
		}
		d.fail(node, "%.64q is not a truth value; write true or false", node.Value)
	case kind == protoreflect.Int32Kind:
		n, ok := d.wholeNumber(node)
		return protoreflect.ValueOfInt32(n), ok
	default:
		return protoreflect.ValueOfString(node.Value), true
	}
	return empty, false
}

func (d *decoder) wholeNumber(node *yaml.Node) (int32, bool) {
	n, err := strconv.ParseFloat(node.Value, 64)
	switch {
	case err != nil || n != math.Trunc(n):
		d.fail(node, "%.64q is not a whole number; write one like 8", node.Value)
	case n < math.MinInt32 || n > math.MaxInt32:
		d.fail(node, "%.64s is out of range; write a smaller number", node.Value)
	default:
		return int32(n), true
	}
	return 0, false
}

func article(noun string) string {
	if strings.ContainsAny(noun[:1], "AEIOU") {
		return "an"
	}
	return "a"
}
