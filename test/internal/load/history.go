package load

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/muster-sched/muster/test/internal/harness"
)

// An access is a read or a write of a register.
type access struct {
	register string
	write    bool
	value    int32
}

// A history is the accesses of all clients, each with the times of its call and its answer.
type history struct {
	began time.Time

	mu         sync.Mutex
	operations []porcupine.Operation
}

func newHistory() *history { return &history{began: time.Now()} }

// write notes a write that has just returned. One that failed may take effect at any later time.
func (h *history) write(register string, value int32, called time.Time, err error) {
	returned := time.Since(h.began)
	if err != nil {
		returned = math.MaxInt64
	}
	h.add(access{register: register, write: true, value: value}, called.Sub(h.began), returned)
}

// read notes a read that has just returned. One that failed says nothing.
func (h *history) read(register string, value int32, called time.Time, err error) {
	if err == nil {
		h.add(access{register: register, value: value}, called.Sub(h.began), time.Since(h.began))
	}
}

func (h *history) add(a access, called, returned time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, porcupine.Operation{Input: a, Call: int64(called), Return: int64(returned)})
}

// check returns whether the history is linearizable, and its length.
func (h *history) check() (porcupine.CheckResult, int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	model := porcupine.Model{Partition: byRegister, Init: func() any { return int32(absent) }, Step: step}
	return porcupine.CheckOperationsTimeout(model, h.operations, harness.Patience), len(h.operations)
}

func byRegister(operations []porcupine.Operation) [][]porcupine.Operation {
	parts := map[string][]porcupine.Operation{}
	for _, op := range operations {
		a, _ := op.Input.(access)
		parts[a.register] = append(parts[a.register], op)
	}
	return slices.Collect(maps.Values(parts))
}

// step reports whether an access is possible while its register has a value, and returns the value after it.
func step(value, input, _ any) (bool, any) {
	a, _ := input.(access)
	return a.write || value == a.value, a.value
}
