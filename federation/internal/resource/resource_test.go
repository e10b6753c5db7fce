package resource_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-sched/muster/federation/internal/resource"
)

func TestSumsStopAtTheCeilingAndAtZero(t *testing.T) {
	big := resource.Vector{resource.Ceiling - 1, 3}
	assert.Equal(t, resource.Vector{resource.Ceiling, 3 + 3*math.MaxInt32}, big.Plus(math.MaxInt32, big))
	assert.Equal(t, resource.Vector{0, 0}, big.Plus(-2, big))
}

func TestRatiosDoNotRound(t *testing.T) {
	const whole = resource.Ceiling
	assert.Negative(t, resource.Ratio{Part: whole - 2, Of: whole - 1}.Compare(resource.Ratio{Part: whole - 1, Of: whole}))
}
