package cause

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestARefusalCarriesItsCodeAndArguments(t *testing.T) {
	refusal := musterv1.AsRefusal(QueueNotAllowed.Err(Args{"token": "ci", "queue": "{token}", "queues": []string{"a", "b"}}))
	require.EqualError(t, refusal, `queue: the token "ci" may not use queue "{token}"; pick one of ["a" "b"], or one below those`)
	require.Equal(t, "QueueNotAllowed", refusal.GetCause().GetCode())
	require.Equal(t, map[string]string{"token": "ci", "queue": "{token}", "queues": "a,b"}, refusal.GetCause().GetArgs())
}

// A client takes a Refusal for proof that no earlier try of its request has taken effect.
func TestOnlyAFinalAnswerTravelsAsARefusal(t *testing.T) {
	err := LogFailed.Err(Args{"problem": "bad \xff bytes"})
	require.Equal(t, codes.Unavailable, status.Code(err))
	require.Nil(t, musterv1.AsRefusal(err))
	require.True(t, client.InDoubt(err))
}

// The first release's CLI and Go client know no codes, and look for these words. They stay in use against later brokers.
func TestTheWordsThatTheFirstReleaseParsesStay(t *testing.T) {
	// Its client.InDoubt, by which `muster run` warns that a job may yet run.
	for _, template := range table {
		if template.code == "InDoubt" {
			require.Contains(t, template.words, "may or may not have taken effect")
		}
	}

	// Without this word, its CLI says that it cannot reach any broker.
	require.ErrorContains(t, NoQuorum.Err(nil), "quorum")

	// It suggests the nearest name of this kind.
	missing := regexp.MustCompile(`there is no (\w+) "([^"]+)"`)
	message := NotFound.Err(Args{"kind": "queue", "name": "reserch"}).Error()
	require.Equal(t, []string{`there is no queue "reserch"`, "queue", "reserch"}, missing.FindStringSubmatch(message))
}

func TestEveryCodeIsDocumentedWithItsArguments(t *testing.T) {
	page, err := os.ReadFile("../../../docs/causes.md")
	require.NoError(t, err)
	placeholder := regexp.MustCompile(`\{(\w+)`)
	for _, template := range table {
		row := regexp.MustCompile("(?m)^\\| [^|]*`" + template.code + "`.*$").Find(page)
		require.NotNil(t, row, "docs/causes.md has no row for the code %s", template.code)
		for _, match := range placeholder.FindAllStringSubmatch(template.words, -1) {
			require.Contains(t, string(row), "`"+match[1]+"`", "the row of %s lacks an argument", template.code)
		}
	}
}
