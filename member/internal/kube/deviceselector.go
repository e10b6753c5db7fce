package kube

import (
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	resourcev1 "k8s.io/api/resource/v1"
)

// A device is one of a ResourceSlice.
type device struct {
	name string
	// variables are what a selector sees of it.
	variables map[string]any
}

func describeDevice(driver string, d resourcev1.Device) device {
	attributes := map[string]map[string]any{}
	for name, value := range d.Attributes {
		domain, id, isQualified := strings.Cut(string(name), "/")
		if !isQualified {
			domain, id = driver, string(name)
		}
		if attributes[domain] == nil {
			attributes[domain] = map[string]any{}
		}
		switch {
		case value.StringValue != nil:
			attributes[domain][id] = *value.StringValue
		case value.IntValue != nil:
			attributes[domain][id] = *value.IntValue
		case value.BoolValue != nil:
			attributes[domain][id] = *value.BoolValue
		}
	}
	return device{name: d.Name, variables: map[string]any{"device": map[string]any{"driver": driver, "attributes": attributes}}}
}

// A deviceSelector is the expressions of a DeviceClass, all of which a device must meet.
type deviceSelector []cel.Program

// selectorLanguage is plain CEL. It lacks Kubernetes' functions on quantities and versions, whose library would bring much of
// the API server into the binary. The classes that name a resource go by a device's driver and type.
var selectorLanguage = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.Variable("device", cel.MapType(cel.StringType, cel.DynType)), cel.OptionalTypes(), ext.Bindings(), ext.Strings())
})

func compileSelectors(selectors []resourcev1.DeviceSelector) (compiled deviceSelector, err error) {
	language, err := selectorLanguage()
	if err != nil {
		return nil, err
	}
	for _, selector := range selectors {
		if selector.CEL == nil {
			continue
		}
		tree, issues := language.Compile(selector.CEL.Expression)
		if issues.Err() != nil {
			return nil, issues.Err()
		}
		program, err := language.Program(tree)
		if err != nil {
			return nil, err
		}
		compiled = append(compiled, program)
	}
	return compiled, nil
}

// matches takes an expression that fails, as on an attribute that the device lacks, for one that is not met.
func (s deviceSelector) matches(d device) bool {
	for _, program := range s {
		result, _, err := program.Eval(d.variables)
		if err != nil || result.Value() != true {
			return false
		}
	}
	return true
}
