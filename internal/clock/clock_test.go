package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const year = 365 * 24 * time.Hour

func TestAClockIsJudgedByTheVotersMedian(t *testing.T) {
	start := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		own   time.Duration
		peers map[string]time.Duration
		want  string
	}{
		"alone":                           {year, nil, ""},
		"a little off":                    {Tolerance, map[string]time.Duration{"b": 0, "c": 0}, ""},
		"ahead of both":                   {year, map[string]time.Duration{"b": 0, "c": time.Second}, "8759h59m59s ahead of"},
		"behind both":                     {-time.Minute, map[string]time.Duration{"b": 0, "c": 0}, "1m0s behind"},
		"a peer is wrong":                 {0, map[string]time.Duration{"b": -year, "c": 0}, ""},
		"the later of two":                {year, map[string]time.Duration{"b": 0}, "ahead of"},
		"the earlier of two":              {0, map[string]time.Duration{"b": year}, ""},
		"brokers without a vote are mute": {0, map[string]time.Duration{"x": -year, "y": -year}, ""},
	} {
		// The peers were read an hour ago.
		readings := Readings{}
		for id, offset := range c.peers {
			readings[id] = Instant{Wall: start.Add(offset), Steady: time.Minute}
		}
		now := Instant{Wall: start.Add(time.Hour + c.own), Steady: time.Minute + time.Hour}
		err := Check(readings.Offsets("a", now, []string{"a", "b", "c"})["a"])
		if c.want == "" {
			require.NoError(t, err, name)
			continue
		}
		require.ErrorIs(t, err, ErrOff, name)
		require.ErrorContains(t, err, c.want, name)
	}
}

func TestAQuorumOfClocksCountsTheBrokersOwn(t *testing.T) {
	voters := []string{"a", "b", "c"}
	require.True(t, Readings{}.HasQuorum("a", voters[:1]))
	require.False(t, Readings{"x": {}}.HasQuorum("a", voters))
	require.True(t, Readings{"c": {}}.HasQuorum("a", voters))
}
