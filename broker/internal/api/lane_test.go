package api

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCallersTakeTurnsInALane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, next := newLane(), make(chan struct{})
		var order []string
		for _, caller := range []string{"ann", "ann", "ann", "bob"} {
			go func() {
				assert.NoError(t, l.run(t.Context(), caller, func() error {
					<-next
					order = append(order, caller)
					return nil
				}))
			}()
			synctest.Wait()
		}
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, l.run(gone, "cy", func() error { return nil }), context.Canceled)

		close(next)
		synctest.Wait()
		require.Equal(t, []string{"ann", "bob", "ann", "ann"}, order)
		require.Empty(t, l.callers)
	})
}
