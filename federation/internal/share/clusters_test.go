package share_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/share"
)

func total(amounts []int64) (sum int64) {
	for _, amount := range amounts {
		sum += amount
	}
	return sum
}

func spread(guarantee, pending int64, usedIn, pendingIn []int64) *share.Queue {
	q := leaf(guarantee, total(usedIn), pending)
	q.UsedIn, q.PendingIn = usedIn, pendingIn
	return q
}

func divide(capacity []int64, leaves ...*share.Queue) {
	root := &share.Queue{Children: leaves}
	share.Confine(root, capacity)
	share.Assign(root, total(capacity), false)
	share.Place(root, capacity)
}

func TestAnIdealGoesFirstWhereItIsUsed(t *testing.T) {
	a, b := spread(50, 100, []int64{0, 40}, []int64{100, 100}), spread(50, 100, []int64{0, 0}, []int64{100, 100})
	divide([]int64{60, 40}, a, b)
	assert.Equal(t, []int64{10, 40}, a.IdealIn)
	assert.Equal(t, []int64{50, 0}, b.IdealIn)
}

func TestQueuesTiedToOneClusterLeaveTheRestToOthers(t *testing.T) {
	none := []int64{0, 0}
	a, b, free := spread(30, 100, none, []int64{100, 0}), spread(30, 100, none, []int64{100, 0}), spread(30, 100, none, []int64{100, 100})
	divide([]int64{20, 80}, a, b, free)
	assert.Equal(t, []int64{10, 0}, a.IdealIn)
	assert.Equal(t, []int64{10, 0}, b.IdealIn)
	assert.Equal(t, []int64{0, 80}, free.IdealIn)
}

func TestPlacedIdealsFitClustersAndDemand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		amounts := rapid.SliceOfN(rapid.Int64Range(0, 30), 3, 3)
		capacity := amounts.Draw(t, "capacity")
		leaves := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *share.Queue {
			pendingIn := amounts.Draw(t, "pending")
			return spread(rapid.Int64Range(0, 30).Draw(t, "guarantee"), total(pendingIn), amounts.Draw(t, "used"), pendingIn)
		}), 1, 5).Draw(t, "leaves")
		divide(capacity, leaves...)
		for _, q := range leaves {
			require.LessOrEqual(t, total(q.IdealIn), q.Ideal)
			for c, ideal := range q.IdealIn {
				capacity[c] -= ideal
				require.True(t, 0 <= ideal && ideal <= q.UsedIn[c]+q.PendingIn[c])
				require.GreaterOrEqual(t, capacity[c], int64(0))
			}
		}
	})
}
