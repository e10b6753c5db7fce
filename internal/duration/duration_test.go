package duration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestADayIs24Hours(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"2d": 48 * time.Hour, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "0d": 0, "1d1s": 24*time.Hour + time.Second,
		"90m": 90 * time.Minute, "0": 0,
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "d", "1h2d", "1d2d", "1d-1h", "-1d", "1d12", "1 d", "1day", "1e3d", "107000d", "106751d24h"} {
		_, err := Parse(text)
		require.Error(t, err, text)
	}
}
