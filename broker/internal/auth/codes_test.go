package auth

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

func TestACodeEndsWithUseAgeOrTooManyOthers(t *testing.T) {
	var codes Codes
	now := time.Unix(0, 0)
	issue := func(name string) string { return codes.Issue(Caller{&musterv1.Token{Name: name}}, name, now) }
	redeem := func(code string, after time.Duration) string {
		header, _ := codes.Redeem(code, now.Add(after))
		return header
	}

	used, late, crowded, other := issue("one"), issue("one"), issue("one"), issue("two")
	require.Equal(t, "one", redeem(used, codeLife))
	require.Empty(t, redeem(used, 0))
	require.Empty(t, redeem(late, codeLife+1))
	require.Empty(t, redeem("", 0))
	for range codesPerToken {
		issue("one")
	}
	require.Empty(t, redeem(crowded, 0))
	require.Equal(t, "two", redeem(other, 0))
	require.Len(t, codes.issued, codesPerToken)
}
