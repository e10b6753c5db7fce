// Package level says which feature level each part of the stored format needs.
//
// The level in force is in the log, and rises once every broker supports a higher one. Until then, brokers of two versions
// apply the same log, so a newer one must write and do exactly what the older one would. That takes two things:
//
//   - A rule of Apply that changes holds only from its level on. It reads one of the constants here.
//   - A field or an enum value that is new in the log stands in the table here. Check keeps it out of the log until then.
package level

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// First is the level of the first release. A log that has not been raised yet is at 0, with the same rules.
	First = 1
	// Supported is the highest level whose rules this version knows.
	Supported = 2
)

// The level at which each feature begins.
const (
	// Checkpoints has brokers compare their states.
	Checkpoints = 2
	// Abilities has the log record what each agent can do.
	Abilities = 2
	// RetiredTokens keeps a revoked token from being made again.
	RetiredTokens = 2
)

// added has the fields and enum values of commands and records that the first release lacks.
var added = map[protoreflect.FullName]uint32{
	"muster.log.v1.Command.checkpoint":       Checkpoints,
	"muster.log.v1.Join.abilities":           Abilities,
	"muster.log.v1.ClusterRecord.abilities":  Abilities,
	"muster.log.v1.Abilities.all":            Abilities,
	"muster.log.v1.Abilities.Unknown":        Abilities,
	"muster.log.v1.Abilities.HostCommands":   Abilities,
	"muster.log.v1.Abilities.Images":         Abilities,
	"muster.log.v1.Abilities.DefaultNetwork": Abilities,
	"muster.log.v1.Record.retired_token":     RetiredTokens,
}

// unknown is the level of what only a later version knows.
const unknown = Supported + 1

// OfValue returns the level that an enum value needs.
func OfValue(value protoreflect.Enum) uint32 { return ofNumber(value.Descriptor(), value.Number()) }

func ofNumber(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) uint32 {
	value := enum.Values().ByNumber(number)
	if value == nil {
		return unknown
	}
	return max(First, added[value.FullName()])
}

// Broker is one as its leader knows it.
type Broker struct {
	Name string
	// Supports is the highest level that it supports, or 0 if it has not been heard lately.
	Supports uint32
}

// Common returns the highest level that all the brokers support.
func Common(brokers []Broker) uint32 {
	common := uint32(Supported)
	for _, b := range brokers {
		common = min(common, b.Supports)
	}
	return common
}

// Check refuses a command that needs a higher level than is in force, and then asks for the brokers, to name those that are
// behind. It also refuses what this version does not know: a later one would read that from the log, and act on it.
func Check(command *logv1.Command, inForce uint32, brokers func() []Broker) error {
	needed := need{level: First}
	needed.visit(command.ProtoReflect())
	switch {
	case needed.level <= max(inForce, First):
		return nil
	case needed.level == unknown:
		return refuse("the message %s has something that the leader's version of Muster does not know; upgrade the brokers, or leave that out", needed.by)
	}
	var behind []string
	for _, b := range brokers() {
		switch {
		case b.Supports == 0:
			behind = append(behind, fmt.Sprintf("broker %s is not heard, so start it or remove it", b.Name))
		case b.Supports < needed.level:
			behind = append(behind, fmt.Sprintf("broker %s supports only level %d, so upgrade it", b.Name, b.Supports))
		}
	}
	if behind == nil {
		behind = []string{"it is about to rise, so try again"}
	}
	return refuse("%s needs feature level %d, and the federation is at level %d: %s", needed.by, needed.level, max(inForce, First), strings.Join(behind, "; "))
}

func refuse(format string, args ...any) error {
	return &musterv1.Refusal{Kind: musterv1.Refusal_Conflict, Message: fmt.Sprintf(format, args...)}
}

// A need is the highest level that any part of a message needs, and the name of the first such part.
type need struct {
	level uint32
	by    string
}

func (n *need) raise(level uint32, by string) {
	if level > n.level {
		n.level, n.by = level, by
	}
}

func (n *need) visit(m protoreflect.Message) {
	if len(m.GetUnknown()) > 0 {
		n.raise(unknown, string(m.Descriptor().Name()))
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if level, isNew := added[field.FullName()]; isNew {
			n.raise(level, "the field `"+field.JSONName()+"`")
		}
		switch {
		case field.IsMap() && field.MapValue().Kind() == protoreflect.StringKind: // labels and the like, which are most of a job
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, element protoreflect.Value) bool {
				n.visitValue(field.MapValue(), element)
				return true
			})
		case field.IsList():
			for i := range value.List().Len() {
				n.visitValue(field, value.List().Get(i))
			}
		default:
			n.visitValue(field, value)
		}
		return true
	})
}

func (n *need) visitValue(field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch {
	case field.Message() != nil:
		n.visit(value.Message())
	case field.Enum() == nil:
	case field.Enum().Values().ByNumber(value.Enum()) == nil:
		n.raise(unknown, string(field.ContainingMessage().Name()))
	default:
		n.raise(ofNumber(field.Enum(), value.Enum()), "this value of `"+field.JSONName()+"`")
	}
}
