package state

import (
	"cmp"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A receipt answers a request that is sent again. It counts during the period in which it was made, and so many more.
const (
	receiptPeriod  = Time(time.Minute)
	receiptPeriods = 10
)

type receiptKey struct {
	period  Time
	request string
}

func (a receiptKey) compare(b receiptKey) int {
	return cmp.Or(cmp.Compare(a.period, b.period), cmp.Compare(a.request, b.request))
}

// receipt returns what became of a request, or nil if it is new.
func (v *View) receipt(request []byte) *logv1.Receipt {
	if len(request) == 0 {
		return nil
	}
	for age := range Time(receiptPeriods + 1) {
		if data := v.receipts.Get(receiptKey{v.Now/receiptPeriod - age, string(request)}); data != nil {
			return mustUnmarshal(*data, new(logv1.Receipt))
		}
	}
	return nil
}

// Answered reports whether a command with this request key was applied lately.
func (v *View) Answered(request []byte) bool { return v.receipt(request) != nil }

// keepReceipt also drops up to two that no longer count, which keeps pace without ever stalling.
func (s *State) keepReceipt(request []byte, applied []*musterv1.Applied, refusal *musterv1.Refusal) {
	if len(request) == 0 {
		return
	}
	period := s.Now / receiptPeriod
	s.receipts.put(receiptKey{period, string(request)}, new(mustMarshal(&logv1.Receipt{Applied: applied, Refusal: refusal})))
	for range 2 {
		if oldest := s.receipts.first(); oldest.period < period-receiptPeriods {
			s.receipts.remove(oldest)
		}
	}
}
