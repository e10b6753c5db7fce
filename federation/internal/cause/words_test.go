package cause

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
)

// declared returns the codes as cause.go lists them.
func declared(t *testing.T) (codes []Code) {
	source, err := os.ReadFile("cause.go")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
		codes = append(codes, Code(match[1]))
	}
	require.NotEmpty(t, codes)
	return codes
}

func TestEveryCodeHasWords(t *testing.T) {
	for _, code := range declared(t) {
		if code != InvalidField { // Package spec words those.
			assert.NotEmpty(t, templates[code], code)
		}
	}
}

func TestEveryGroundOfAnEvictionHasWords(t *testing.T) {
	for ground := range logv1.Victim_Ground_value {
		if ground != logv1.Victim_Leaving.String() { // Such a victim has been stopped for another cause.
			assert.NotEmpty(t, phrases["ground"][ground], ground)
		}
	}
}

func TestEveryCodeIsDocumentedWithItsArguments(t *testing.T) {
	page, err := os.ReadFile("../../../docs/causes.md")
	require.NoError(t, err)
	for _, code := range declared(t) {
		row := regexp.MustCompile("(?m)^\\| [^|]*`" + string(code) + "`.*$").Find(page)
		require.NotNil(t, row, "docs/causes.md has no row for the code %s", code)
		for _, match := range placeholder.FindAllStringSubmatch(templates[code], -1) {
			assert.Contains(t, string(row), "`"+match[1]+"`", "the row of %s lacks an argument", code)
		}
	}
}

func TestAnArgumentStaysText(t *testing.T) {
	assert.Equal(t, "there is no queue \"{kind}\"; `muster get queues` lists them", Words(NotFound.With(Args{"kind": "queue", "name": "{kind}"})))
}
