package document_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/musterv1"
)

const clean = `kind: Job
name: "7"
queue: "6214e9"
labels: {version: "1.10", debug: "no"}
podSets:
  - count: 2
    resources: {cpu: "0.5"}
    command: [/bin/echo, "010", "😀"]
`

func read(text string) (*document.File, error) {
	return document.Read("f.yaml", strings.NewReader(text), federation.Check)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	const json = `{"kind": "Job", "name": 7, "queue": "6214e9", "labels": {"version": 1.10, "debug": "no"},
	"podSets": [{"count": 2.0, "resources": {"cpu": 0.5}, "command": ["\/bin\/echo", "010", "\ud83d\ude00"]}]}`
	want := &musterv1.Job{Name: "7", Queue: "6214e9", Labels: map[string]string{"version": "1.10", "debug": "no"}, PodSets: []*musterv1.PodSet{
		{Count: proto.Int32(2), Resources: map[string]string{"cpu": "0.5"}, Command: []string{"/bin/echo", "010", "😀"}},
	}}
	for name, text := range map[string]string{
		"clean":                 clean,
		"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":       "\ufeff" + clean,
		"UTF-16":                utf16,
		"comments":              "# a job\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
		"empty documents":       "---\n---\n# nothing\n---\n" + clean + "---\n",
		"bare numbers":          strings.ReplaceAll(clean, `"`, ""),
		"quoted numbers":        strings.ReplaceAll(clean, "count: 2", `count: "2"`),
		"version and status":    "apiVersion: muster/v1\nstatus: {anything: [1]}\ntimeLimit:\n" + clean,
		"JSON":                  json,
		"JSON with a mark":      "\ufeff" + json,
		"JSON in a YAML stream": "---\n" + json + "\n---\n",
		"files joined by cat":   "\ufeff---\n---\n\ufeff" + clean,
		"JSON list":             `{"items": [` + json + `]}`,
	} {
		t.Run(name, func(t *testing.T) {
			file, err := read(text)
			require.NoError(t, err)
			require.Len(t, file.Documents, 1)
			require.True(t, proto.Equal(want, file.Documents[0].GetJob()), file.Documents[0])
		})
	}
}

func TestADocumentMayNameAnEarlierOne(t *testing.T) {
	file, err := read("&base {kind: Queue, name: a, max: {cpu: 4}}\n---\n{<<: *base, name: b}")
	require.NoError(t, err)
	require.Equal(t, "b", file.Documents[1].GetQueue().GetName())
	require.Equal(t, map[string]string{"cpu": "4"}, file.Documents[1].GetQueue().GetMax())
}

func TestFaultsAreLocated(t *testing.T) {
	wide := "kind: Job\nlabels: &a {"
	for i := range 1000 {
		wide += fmt.Sprintf("k%d: v, ", i)
	}
	wide += "}\npodSets: [" + strings.Repeat("{env: *a}, ", 1000) + "]"
	for text, want := range map[string]string{
		"":                             "f.yaml holds no documents",
		"name: a":                      "f.yaml:1:1: document 1: kind: is missing",
		"kind: Pod":                    `f.yaml:1:7: document 1: kind: "Pod" is not supported`,
		"kind: Job\n\tname: a":         "f.yaml:2: document 1 is not valid YAML",
		clean + clean:                  "f.yaml:9:1: document 1: kind: is also given on line 1; remove one, or put a line of ---",
		clean + "    mincount: 1":      `f.yaml:9:5: document 1 (Job "7"): podSets[0].mincount: is not a field of a PodSet (did you mean "minCount"?); use one of name, count, minCount`,
		clean + "    step: 1.5":        `f.yaml:9:11: document 1 (Job "7"): podSets[0].step: "1.5" is not a whole number`,
		clean + "retries: 99999999999": "retries: 99999999999 is out of range",
		clean + "---\nkind: Job\npodSets: [{command: ls}]": "f.yaml:11:21: document 2 (Job): podSets[0].command: must be a list",
		"kind: Job\nlabels: &a {<<: *a}":                   "merges itself",
		wide:                                               "has more than 100000 values",
	} {
		_, err := read(text)
		require.ErrorContains(t, err, want)
	}
}

func TestWhatPastingBringsIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\n" + clean + "```\n":                        "f.yaml:1: this line is a Markdown fence",
		clean + "```\n":                                      "f.yaml:9: this line is a Markdown fence",
		strings.Replace(clean, "kind: ", "kind:\u00a0", 1):   "f.yaml:1: this line has a no-break space",
		strings.Replace(clean, "queue: ", "queue:\u00a0", 1): "f.yaml:3: this line has a no-break space",
		strings.Replace(clean, "- count", "-\u00a0count", 1): "f.yaml:6: this line has a no-break space",
		"kind: Job\nlabels:\n  a:\u00a0b":                    "f.yaml:3:3: document 1 (Job): labels: has a no-break space",
		"kind: Job\nlabels:\n\u00a0\u00a0a: b":               `f.yaml:3:1: document 1 (Job): \u00a0\u00a0a: has a no-break space`,
		"kind: Job\nlabels: {a: 'b:\u00a0c'}\n\tname: a":     "document 1 is not valid YAML",
	} {
		_, err := read(text)
		require.ErrorContains(t, err, want)
	}

	file, err := read("kind: Job\npodSets:\n  - command:\n      - |\n        ```\n        a:\u00a0b")
	require.NoError(t, err)
	require.Equal(t, "```\na:\u00a0b", file.Documents[0].GetJob().GetPodSets()[0].GetCommand()[0])
}

func TestMisspellingsGetASuggestion(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Jobs":                                               `"Jobs" is not supported (did you mean "Job"?); write`,
		"{kind: Job, time_limit: 1h}":                              `(did you mean "timeLimit"?)`,
		"{kind: Queue, guarnatee: {}}":                             `(did you mean "guarantee"?)`,
		"{kind: Queue, unlikeAnything: 1}":                         "is not a field of a Queue; use one of",
		"{apiVersion: batch/v1, kind: Job, spec: {paralelism: 2}}": `(did you mean "parallelism"?)`,
	} {
		_, err := read(text)
		require.ErrorContains(t, err, want)
	}

	file, err := read("{kind: Job, name: a, podSets: [{image: a, kubernetes: {tolerashions: []}}]}")
	require.NoError(t, err)
	refusal := musterv1.AsRefusal(federation.Check(file.Documents[0]))
	refusal.Message = "a later broker may use other words"
	require.ErrorContains(t, file.Locate(refusal), `(did you mean "tolerations"?)`)
}

func TestARefusalIsLocated(t *testing.T) {
	file, err := read("kind: Queue\nname: a\n---\n" + clean)
	require.NoError(t, err)
	for field, place := range map[string]string{"podSets[0].resources.cpu": "10:17", "podSets[0].minCount": "9:5", "timeLimit": "4:1"} {
		err := file.Locate(&musterv1.Refusal{Document: 1, Field: field, Message: "is wrong"})
		require.EqualError(t, err, fmt.Sprintf(`f.yaml:%s: document 2 (Job "7"): %s: is wrong`, place, field))
	}
}

func TestBadFleets(t *testing.T) {
	const east = "{kind: Cluster, name: east}\n---\n"
	for text, want := range map[string]string{
		"":                       "has no cluster; add a document that starts with `kind: Cluster`",
		"{kind: Queue, name: a}": "has no cluster",
		east + east:              "names two clusters",
		east + clean:             "holds only clusters and queues",
		"{kind: Cluster, name: a, backend: simulated}":              "nodes: is missing",
		"{kind: Cluster, name: a, nodes: [{resources: {cpu: -1}}]}": "nodes[0].resources.cpu: -1 is negative",
	} {
		_, err := document.ReadFleet("fleet.yaml", strings.NewReader(text), federation.Check)
		require.ErrorContains(t, err, want)
	}
}
