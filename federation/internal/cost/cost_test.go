package cost_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-sched/muster/federation/internal/cost"
)

func TestFirmamentsWorkedExample(t *testing.T) {
	mix := cost.Mix{cost.Rabbit: 1, cost.Devil: 1}
	for class, want := range map[cost.Class]int64{cost.Turtle: 5, cost.Sheep: 62, cost.Rabbit: 300, cost.Devil: 300} {
		assert.Equal(t, want, mix.Arrival(class, 4))
	}
	assert.EqualValues(t, 577, mix.Noise(4, cost.Unit/2))
	for occupancy := range int64(cost.Unit + 1) {
		assert.InDelta(t, 890*math.Expm1(float64(occupancy)/cost.Unit), mix.Noise(4, occupancy), 1.01)
	}
}
