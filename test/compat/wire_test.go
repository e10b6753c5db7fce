//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

// FILE is the strictest of buf's sets of rules. It keeps the binary form, the JSON form and the generated names.
const bufRules = `{"version": "v2", "breaking": {"use": ["FILE"]}}`

func TestTheProtosStay(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		_, err := output("proto", tool(t, "buf"), "breaking", "--config", bufRules, "--against", filepath.Join(old.source, "proto"))
		require.NoError(t, err)
	})
}

func TestTheRoutesOfTheJSONAPIStay(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		requireKept(t, routes(t, old.source), routes(t, "."))
	})
}

// routes returns a line for each route of a source tree, and for each of its parameters. It reads them from the OpenAPI
// file, which is generated along with the gateway.
func routes(t *testing.T, source string) []string {
	t.Helper()
	var api struct {
		Paths map[string]map[string]struct {
			OperationID string
			Parameters  []struct{ Name, In, Type string }
		}
	}
	text := harness.Read(filepath.Join(source, "proto", "musterv1", "admin.swagger.json"))
	require.NoError(t, json.Unmarshal([]byte(text), &api))
	var lines []string
	for path, methods := range api.Paths {
		for method, operation := range methods {
			route := strings.ToUpper(method) + " " + path
			// The further routes of one call are numbered in their order, which is no part of the API.
			call := strings.TrimRight(operation.OperationID, "0123456789")
			lines = append(lines, route+" calls "+call)
			for _, p := range operation.Parameters {
				lines = append(lines, fmt.Sprintf("%s takes %s in its %s, of type %q", route, p.Name, p.In, p.Type))
			}
		}
	}
	return lines
}

// requireKept requires that each statement about a release is also true of this version.
func requireKept(t *testing.T, released, current []string) {
	t.Helper()
	require.NotEmpty(t, released)
	var lost []string
	for _, line := range released {
		if !slices.Contains(current, line) {
			lost = append(lost, line)
		}
	}
	slices.Sort(lost)
	if len(lost) > 0 {
		require.Fail(t, "this was true of the release, and no longer is", strings.Join(lost, "\n"))
	}
}
