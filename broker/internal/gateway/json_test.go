package gateway

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheNumbersOfQuantitiesAreQuoted(t *testing.T) {
	for text, want := range map[string]string{
		`{"resources": {"cpu": 0.5, "memory":17179869184 , "x": "1"}, "count": 2}`:  `{"resources": {"cpu": "0.5", "memory":"17179869184" , "x": "1"}, "count": 2}`,
		`[{"user_max": {"cpu": 1e3}, "clusters": {"max": {"max": {"cpu": 2}}}}]`:    `[{"user_max": {"cpu": "1e3"}, "clusters": {"max": {"max": {"cpu": "2"}}}}]`,
		`{"command": ["resources", {"a": 1}], "resources": {"limits": {"cpu": 1}}}`: "",
		`{"env": {"a": "resources"}, "b": {"c": 1}}`:                                "",
		`{"resources": {"cpu" 1}`: "",
	} {
		if want == "" {
			want = text
		}
		require.Equal(t, want, string(quoteQuantities([]byte(text))))
	}
}
