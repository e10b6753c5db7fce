package resource_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-sched/muster/federation/internal/resource"
)

func TestSumsStopAtTheCeiling(t *testing.T) {
	big := resource.Vector{resource.Ceiling - 1, 3}
	assert.Equal(t, resource.Vector{resource.Ceiling, 3 + 3*math.MaxInt32}, big.Plus(math.MaxInt32, big))
}

func TestOnlyWithoutStopsAtZero(t *testing.T) {
	have, more := resource.Vector{4, 3}, resource.Vector{1, 5}
	assert.Equal(t, resource.Vector{3, 0}, have.Without(more))
	assert.Equal(t, resource.Vector{0, 0}, have.Charged(-1, have))
	assert.Panics(t, func() { have.Charged(-1, more) })
	assert.Panics(t, func() { have.Plus(-1, have) })
}

func TestRatiosDoNotRound(t *testing.T) {
	const whole = resource.Ceiling
	assert.Negative(t, resource.Ratio{Part: whole - 2, Of: whole - 1}.Compare(resource.Ratio{Part: whole - 1, Of: whole}))
}
