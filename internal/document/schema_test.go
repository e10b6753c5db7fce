package document_test

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
)

var update = flag.Bool("update", false, "rewrite docs/muster.schema.json")

func TestTheSchemaInTheDocsIsCurrent(t *testing.T) {
	const path = "../../docs/muster.schema.json"
	if *update {
		require.NoError(t, os.WriteFile(path, document.Schema(), 0o644))
	}
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(document.Schema()), string(kept), "run: go test ./internal/document -update")
}

type definition struct {
	Pattern    string
	Properties map[string]struct{ Enum []string }
}

func definitions(t *testing.T) map[string]definition {
	t.Helper()
	var schema struct{ Definitions map[string]definition }
	require.NoError(t, json.Unmarshal(document.Schema(), &schema))
	return schema.Definitions
}

func TestTheDocsNameEveryFieldUnderItsKind(t *testing.T) {
	page, err := os.ReadFile("../../docs/documents.md")
	require.NoError(t, err)
	unseen := definitions(t)
	for kind, parts := range map[string]string{"Job": "PodSet Spread Pack Array", "Queue": "LocalQuota", "Cluster": "NodeGroup PodPolicy PodAllowance PodDefaults", "Reservation": "Stage"} {
		_, section, _ := strings.Cut(string(page), "\n## "+kind+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		for _, message := range append(strings.Fields(parts), kind) {
			require.NotEmpty(t, unseen[message].Properties, message)
			for field, values := range unseen[message].Properties {
				for _, word := range append(values.Enum, field) {
					require.True(t, word == "kind" || word == "apiVersion" || strings.Contains(section, "`"+word+"`"), "the section %s lacks `%s`", kind, word)
				}
			}
			delete(unseen, message)
		}
	}
	for name := range unseen {
		require.Equal(t, strings.ToLower(name), name, "add this message to its kind above")
	}
}

func check(t *testing.T, text string) error {
	t.Helper()
	file, err := read(text)
	require.NoError(t, err)
	return federation.Check(file.Documents[0])
}

func TestTheSchemaOffersOnlyChoicesThatAreTaken(t *testing.T) {
	documents := map[string]string{
		"Cluster":     "{kind: Cluster, name: a, FIELD}",
		"Job":         "{kind: Job, name: a, podSets: [{command: [x]}], FIELD}",
		"PodSet":      "{kind: Job, name: a, podSets: [{command: [x], FIELD}]}",
		"Reservation": "{kind: Reservation, name: a, deadline: +1h, stages: [{resources: {cpu: 1}, duration: 1m}], FIELD}",
	}
	for message, text := range documents {
		for field, values := range definitions(t)[message].Properties {
			for _, value := range values.Enum {
				require.NoError(t, check(t, strings.Replace(text, "FIELD", field+": "+value, 1)))
			}
		}
	}
}

func TestTheSchemaAgreesOnQuantities(t *testing.T) {
	pattern := regexp.MustCompile(definitions(t)["quantity"].Pattern)
	for text := range strings.FieldsSeq("4 0.5 .5 500m 2Ki 1k 1e3 +1 -1 16GB 1K Gi many") {
		require.Equal(t, check(t, "{kind: Queue, name: a, max: {cpu: "+text+"}}") == nil, pattern.MatchString(text), text)
	}
}
