package work_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-sched/muster/federation/internal/work"
)

func TestABudgetIsExhaustedOnlyOnceItIsOverdrawn(t *testing.T) {
	b := work.NewBudget(10)
	b.Spend(10)
	assert.False(t, b.Exhausted())
	b.Spend(5)
	assert.True(t, b.Exhausted())
	assert.Equal(t, []int{15, 0}, []int{b.Spent(), b.Left()})
}

func TestAPartSpendsFromTheWholeAndEndsWithIt(t *testing.T) {
	whole := work.NewBudget(10)
	first, second := whole.Part(4), whole.Part(8)
	first.Spend(5)
	assert.True(t, first.Exhausted())
	assert.False(t, whole.Exhausted())
	assert.Equal(t, 5, second.Left())
	second.Spend(6)
	assert.True(t, second.Exhausted())
	assert.Equal(t, 11, whole.Spent())
}

func TestANilBudgetHasNoLimit(t *testing.T) {
	var b *work.Budget
	b.Spend(math.MaxInt)
	assert.False(t, b.Exhausted())
	assert.Equal(t, []int{0, math.MaxInt}, []int{b.Spent(), b.Left()})
}
