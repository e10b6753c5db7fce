package kube

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBadSettings(t *testing.T) {
	for words, s := range map[string]Settings{
		"not a namespace":      {Namespaces: map[string]string{"research": "Lab"}},
		"not a cluster domain": {Domain: ".cluster.local"},
		"not a priority class": {PriorityClass: "High"},
		"is negative":          {PullTimeout: -time.Second},
	} {
		s.Kubeconfig = t.TempDir() + "/none"
		_, err := connect(s.withDefaults())
		require.ErrorContains(t, err, words)
	}
}
