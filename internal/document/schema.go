package document

import (
	"encoding/json"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-sched/muster/proto/musterv1"
)

type schema = map[string]any

// Protobuf has these fields as plain text.
var (
	quantities = strings.Fields("resources guarantee max userMax maxReserved maxReservedAverage")
	durations  = strings.Fields("timeLimit gracePeriod lostAfter period duration growAfter maxGracePeriod defaultTimeLimit maxTimeLimit timeSlice")
	choices    = map[string][]string{
		"backend":       {"process", "kubernetes", "simulated"},
		"class":         {"turtle", "sheep", "rabbit", "devil"},
		"combine":       {"all", "any", "order", "orderNoGap"},
		"onClusterLost": {"wait", "retry", "fail"},
		"onTimeLimit":   {"fail", "retry"},
		"order":         {"age", "fair"},
		"prefer":        {"early", "late", "quiet"},
	}
)

// HoldsQuantities reports whether the field of a name, in any case, is a map of them.
func HoldsQuantities(field string) bool {
	return slices.ContainsFunc(quantities, func(name string) bool { return strings.EqualFold(name, field) })
}

// Schema returns a JSON Schema of one document of a file, or of a list of them. It is in draft 7, which editors know best.
// It checks the form, and leaves Kubernetes' own objects open.
func Schema() []byte {
	defined := definitions{
		"text":     {"type": []string{"string", "number", "boolean"}},
		"quantity": {"type": []string{"string", "number"}, "minimum": 0, "pattern": `^\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+|[numkMGTPE]|[KMGTPE]i)?$`},
		"duration": {"anyOf": []schema{{"const": 0}, {"type": "string", "pattern": `^(0|(\d+\.?\d*|\.\d+)(d|ns|us|µs|ms|s|m|h)((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))*)$`}}},
	}
	var names []string
	var cases []schema
	for _, kind := range written(new(musterv1.Document).ProtoReflect().Descriptor()) {
		name := string(kind.Message().Name())
		header := schema{"apiVersion": schema{"const": "muster/v1"}, "kind": schema{"const": name}, "status": schema{}}
		names, cases = append(names, name), append(cases, schema{"if": has("kind", schema{"const": name}), "then": defined.message(kind.Message(), header)})
	}
	defined["document"] = schema{
		"type": "object", "required": []string{"kind"}, "properties": schema{"kind": schema{"enum": names}},
		"if":   has("apiVersion", schema{"const": batchVersion}),
		"then": has("kind", schema{"const": "Job"}),
		"else": schema{"allOf": cases},
	}
	data, _ := json.MarshalIndent(schema{ // it holds only maps, lists and single values
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "Muster documents", "definitions": defined,
		"type": []string{"object", "array", "null"}, "items": ref("document"),
		"if":   schema{"required": []string{"items"}}, // which holds for all that is no object, too
		"then": schema{"properties": schema{"items": schema{"type": "array", "items": ref("document")}}, "additionalProperties": false},
		"else": ref("document"),
	}, "", "  ")
	return append(data, '\n')
}

func ref(name string) schema { return schema{"$ref": "#/definitions/" + name} }

func has(field string, value schema) schema {
	return schema{"required": []string{field}, "properties": schema{field: value}}
}

type definitions map[string]schema

// message adds a message's fields to the properties given, and returns a reference to the whole.
func (d definitions) message(m protoreflect.MessageDescriptor, properties schema) schema {
	for _, field := range written(m) {
		switch name := field.JSONName(); {
		case field.IsMap():
			properties[name] = schema{"type": "object", "additionalProperties": d.value(name, field.MapValue())}
		case field.IsList():
			properties[name] = schema{"type": "array", "items": d.value(name, field)}
		default:
			properties[name] = d.value(name, field)
		}
	}
	d[string(m.Name())] = schema{"type": "object", "properties": properties, "additionalProperties": false}
	return ref(string(m.Name()))
}

func (d definitions) value(name string, field protoreflect.FieldDescriptor) schema {
	switch kind := field.Kind(); {
	case isUntyped(field):
		return schema{"type": "object"}
	case isRow(field):
		return schema{"type": "array", "items": ref("text")}
	case kind == protoreflect.MessageKind:
		return d.message(field.Message(), schema{})
	case kind == protoreflect.BoolKind:
		return schema{"type": "boolean"}
	case kind == protoreflect.Int32Kind:
		return schema{"type": "integer"}
	case slices.Contains(quantities, name):
		return ref("quantity")
	case slices.Contains(durations, name):
		return ref("duration")
	case choices[name] != nil:
		return schema{"enum": choices[name]}
	}
	return ref("text")
}
