package suggest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/suggest"
)

func TestHint(t *testing.T) {
	known := []string{"a", "get", "trains", "train", "minCount", "research.vision", "east/east-0"}
	for name, c := range map[string]struct{ word, want string }{
		"a letter dropped":          {"gt", "get"},
		"a letter added":            {"gett", "get"},
		"a letter replaced":         {"gat", "get"},
		"two letters swapped":       {"gte", "get"},
		"the nearer of two":         {"trian", "train"},
		"the first of two as near":  {"trainx", "trains"},
		"another case":              {"MINCOUNT", "minCount"},
		"another style":             {"min_count", "minCount"},
		"the end of a path":         {"vison", "research.vision"},
		"a node without a cluster":  {"east0", "east/east-0"},
		"too many slips":            {"reseda.visor", ""},
		"one letter is like no one": {"b", ""},
		"never the word itself":     {"get", ""},
		"nothing":                   {"", ""},
		"a huge word":               {strings.Repeat("train", 1<<20), ""},
	} {
		t.Run(name, func(t *testing.T) {
			if c.want != "" {
				c.want = ` (did you mean "` + c.want + `"?)`
			}
			require.Equal(t, c.want, suggest.Hint(c.word, known))
		})
	}
}
