package level

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Need is the highest level that any part of a command needs.
type Need struct {
	Level uint32
	by    string // the first such part
}

// For returns the Need of something that is no field of the log, and that a refusal can name so.
func For(what string, level uint32) Need { return Need{Level: level, by: what} }

// Of returns a command's Need. What this version does not know needs more than Supported: a later version would read it from
// the log, and act on it.
func Of(command *logv1.Command) Need {
	need := Need{Level: First}
	raise := func(level uint32, by string) {
		if level > need.Level {
			need = Need{level, by}
		}
	}
	walk(command.ProtoReflect(), func(m protoreflect.Message, field protoreflect.FieldDescriptor, level uint32) {
		if level == unknown {
			raise(level, "the message "+string(m.Descriptor().Name()))
		} else {
			raise(level, "the field `"+field.JSONName()+"`")
		}
	})
	return need
}

// By names the part that needs the level.
func (n Need) By() string { return n.by }

// IsMetAt reports whether the command may be logged at a level.
func (n Need) IsMetAt(inForce uint32) bool { return n.Level <= max(inForce, First) }

// Refusal says why the command may not be logged, and names the brokers that are behind.
func (n Need) Refusal(inForce uint32, brokers []Broker) *musterv1.Refusal {
	refusal := &musterv1.Refusal{Kind: musterv1.Refusal_Conflict}
	if n.Level > Supported {
		refusal.Message = n.by + " has something that the leader's version of Muster does not know; upgrade the brokers, or leave that out"
		return refusal
	}
	var behind []string
	for _, b := range brokers {
		switch {
		case b.Supports == 0:
			behind = append(behind, fmt.Sprintf("broker %s is not heard, so start it or remove it", b.Name))
		case b.Supports < n.Level:
			behind = append(behind, fmt.Sprintf("broker %s supports only level %d, so upgrade it", b.Name, b.Supports))
		}
	}
	refusal.Message = fmt.Sprintf("%s needs feature level %d, and the federation is at level %d: %s", n.by, n.Level, max(inForce, First), strings.Join(behind, "; "))
	return refusal
}

// Strip clears whatever in a command needs more than the level in force.
func Strip(command *logv1.Command, inForce uint32) {
	walk(command.ProtoReflect(), func(m protoreflect.Message, field protoreflect.FieldDescriptor, level uint32) {
		switch {
		case level <= inForce:
		case field == nil:
			m.SetUnknown(nil)
		default:
			m.Clear(field)
		}
	})
}

// A finder is told of a field of a message that needs more than First, by itself or by its value. With a nil field, the
// message has fields that this version does not know.
type finder func(m protoreflect.Message, field protoreflect.FieldDescriptor, level uint32)

// walk goes through a message and all those in it.
func walk(m protoreflect.Message, found finder) {
	if len(m.GetUnknown()) > 0 {
		found(m, nil, unknown)
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if level := added[field.FullName()]; level > First {
			found(m, field, level)
		}
		if level := walkValues(field, value, found); level > First {
			found(m, field, level)
		}
		return true
	})
}

// walkValues walks the messages that a field holds, and returns the highest level of the enum values that it holds.
func walkValues(field protoreflect.FieldDescriptor, value protoreflect.Value, found finder) (level uint32) {
	element := field
	if field.IsMap() {
		element = field.MapValue()
	}
	visit := func(value protoreflect.Value) {
		if element.Enum() != nil {
			level = max(level, ofNumber(element.Enum(), value.Enum()))
		} else {
			walk(value.Message(), found)
		}
	}
	switch {
	case element.Enum() == nil && element.Message() == nil:
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, value protoreflect.Value) bool {
			visit(value)
			return true
		})
	case field.IsList():
		for i := range value.List().Len() {
			visit(value.List().Get(i))
		}
	default:
		visit(value)
	}
	return level
}
