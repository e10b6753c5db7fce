package sheet_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/cmd/muster/internal/sheet"
)

func TestANameStaysTextAndReadsBackTheSame(t *testing.T) {
	for name, cell := range map[string]string{
		"":          "",
		"ana":       "ana",
		"a=b@c-d":   "a=b@c-d",
		"'":         "'",
		"'t Hooft":  "'t Hooft",
		"=SUM(1,2)": "'=SUM(1,2)",
		"+1":        "'+1",
		"-1":        "'-1",
		"@ana":      "'@ana",
		"\t=1":      "'\t=1",
		"\r=1":      "'\r=1",
		"'=1":       "''=1",
		"''@":       "'''@",
	} {
		require.Equal(t, cell, sheet.Text(name))
		require.Equal(t, name, sheet.FromText(cell))
	}
}

func TestACellThatWasNeverEscapedIsReadAsItIs(t *testing.T) {
	require.Equal(t, "@ana", sheet.FromText("@ana"))
}
