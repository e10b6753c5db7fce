package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const year = 365 * 24 * time.Hour

type offsets = map[string]time.Duration

// poll is that of broker a, of the voters a, b and c. The peers were read an hour ago, when the log was last written.
func poll(own time.Duration, peers offsets) Poll {
	start := time.Unix(1e9, 0)
	p := Poll{
		Self: "a", Now: Instant{Wall: start.Add(time.Hour + own), Steady: time.Minute + time.Hour},
		Voters: []string{"a", "b", "c"}, Readings: map[string]Reading{}, Logged: start,
	}
	for id, offset := range peers {
		p.Readings[id] = Reading{Instant: Instant{Wall: start.Add(offset), Steady: time.Minute}}
	}
	return p
}

func TestAClockIsJudgedByTheVotersMedian(t *testing.T) {
	for name, c := range map[string]struct {
		Poll
		want     string
		outvoted bool
	}{
		"alone":                            {poll(year, nil), "", false},
		"a little off":                     {poll(Tolerance, offsets{"b": 0, "c": 0}), "", false},
		"ahead of both":                    {poll(year, offsets{"b": 0, "c": time.Second}), "8759h59m59s ahead of", true},
		"behind both":                      {poll(-time.Minute, offsets{"b": 0, "c": 0}), "1m0s behind", true},
		"a peer is wrong":                  {poll(0, offsets{"b": -year, "c": 0}), "", false},
		"all three differ":                 {poll(year, offsets{"b": -year, "c": 0}), "ahead of", false},
		"the later of two":                 {poll(year, offsets{"b": 0}), "ahead of", false},
		"the earlier of two":               {poll(0, offsets{"b": year}), "", false},
		"the earlier, but behind the log":  {poll(-year, offsets{"b": 0}), "behind", false},
		"the later, and the other is that": {poll(0, offsets{"b": -year}), "", false},
		"brokers without a vote are mute":  {poll(0, offsets{"x": -time.Minute, "y": -time.Minute}), "", false},
	} {
		require.Equal(t, c.outvoted, c.Outvoted(), name)
		err := Check(c.Offset("a"))
		if c.want == "" {
			require.NoError(t, err, name)
			continue
		}
		require.ErrorIs(t, err, ErrOff, name)
		require.ErrorContains(t, err, c.want, name)
	}
}

func TestAClockThatKnowsItselfOutvotedHasNoVote(t *testing.T) {
	p := poll(0, offsets{"b": -time.Minute})
	require.Error(t, Check(p.Offset("a")))
	p.Readings["b"] = Reading{p.Readings["b"].Instant, true}
	require.NoError(t, Check(p.Offset("a")))
	require.Equal(t, -time.Minute, p.Offset("b"))
}

func TestAQuorumOfClocksCountsTheBrokersOwn(t *testing.T) {
	require.False(t, poll(0, offsets{"x": 0}).HasQuorum())
	require.True(t, poll(0, offsets{"c": 0}).HasQuorum())
}
