package roster

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDigestsAreJudgedByTheMajorityAlone(t *testing.T) {
	for name, c := range map[string]struct {
		voters int
		// Each letter is a digest, and the first is the leader's.
		cast, digest string
		want         verdict
	}{
		"all agree":                       {3, "aaa", "a", agreed},
		"a follower differs":              {3, "aab", "b", outvoted},
		"the leader differs":              {3, "baa", "b", outvoted},
		"a follower of such a leader":     {3, "baa", "a", agreed},
		"one against one, and one down":   {3, "ab", "b", disputed},
		"the leader in such a dispute":    {3, "ab", "a", undecided},
		"all differ":                      {3, "abc", "b", disputed},
		"one of two differs":              {2, "ab", "b", disputed},
		"a broker without a vote differs": {1, "a", "b", outvoted},
		"two of five agree so far":        {5, "abb", "a", undecided},
	} {
		p := poll{voters: c.voters, votes: map[string]int{}, leaders: c.cast[:1]}
		for _, digest := range c.cast {
			p.votes[string(digest)]++
		}
		require.Equal(t, c.want, p.judge(c.digest), name)
	}
}
