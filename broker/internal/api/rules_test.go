package api

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryCallHasARule(t *testing.T) {
	var methods []string
	for service, info := range new(server).register().GetServiceInfo() {
		for _, method := range info.Methods {
			methods = append(methods, "/"+service+"/"+method.Name)
		}
	}
	require.ElementsMatch(t, methods, slices.Collect(maps.Keys(rules)))
}
