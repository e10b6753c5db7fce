package admit

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Without until, a reservation repeats for this long.
const usualLife = state.Time(366 * 24 * time.Hour)

// occurrences returns a reservation's occurrences that are not over, as one series. Only an update may have some that are.
func occurrences(r *state.Reservation, now state.Time, isUpdate bool) (state.Series, *musterv1.Refusal) {
	if refusal := checkWindow(r, now, isUpdate); refusal != nil {
		return state.Series{}, refusal
	}
	if r.Period == 0 {
		return state.Series{Count: 1}, nil
	}

	first := 0
	if r.Window.End <= now {
		first = int((now-r.Window.End)/r.Period) + 1
	}
	start := r.Window.Start + r.Offset(first)
	usualCount := min(usualLife/r.Period+1, spec.MaxOccurrences)
	until := start + min(usualLife, usualCount*r.Period)
	hasUntil := r.Spec.GetUntil() != ""
	if hasUntil {
		until = r.TimeOf(r.Spec.GetUntil())
	}
	count := int((until - start + r.Period - 1) / r.Period)

	args := cause.Args{"time": state.FormatTime(until)}
	switch {
	case until <= start:
		args["arrival"] = state.FormatTime(start)
		return state.Series{}, cause.UntilBeforeArrival.Invalid("until", args)
	case hasUntil && until > now+state.Horizon:
		return state.Series{}, cause.PastHorizon.Invalid("until", args)
	case count > spec.MaxOccurrences:
		return state.Series{}, cause.TooManyOccurrences.Invalid("until", cause.Args{"occurrences": count, "limit": spec.MaxOccurrences})
	}
	return state.Series{First: first, Count: count}, nil
}

// checkWindow refuses a window from arrival to deadline that no calendar could fit the stages in.
func checkWindow(r *state.Reservation, now state.Time, isUpdate bool) *musterv1.Refusal {
	var longest, sum state.Time
	for _, stage := range r.Stages {
		longest = max(longest, stage.Duration)
		sum = min(sum+stage.Duration, 2*state.Horizon)
	}
	w := r.Window
	window, deadline := time.Duration(w.Len()), state.FormatTime(w.End)
	hasLaterOccurrences := isUpdate && r.Period > 0
	switch {
	case w.End <= now && !hasLaterOccurrences:
		return cause.DeadlinePassed.Invalid("deadline", cause.Args{"time": deadline})
	case window <= 0:
		return cause.DeadlineBeforeArrival.Invalid("deadline", cause.Args{"time": deadline, "arrival": state.FormatTime(w.Start)})
	case w.End > now+state.Horizon:
		return cause.PastHorizon.Invalid("deadline", cause.Args{"time": deadline})
	case r.Combine == calendar.All && w.Len() < longest:
		return cause.WindowShorterThanStage.Invalid("deadline", cause.Args{"window": window, "needs": time.Duration(longest)})
	case r.Combine >= calendar.Order && w.Len() < sum:
		return cause.WindowShorterThanAll.Invalid("deadline", cause.Args{"window": window, "needs": time.Duration(sum)})
	case r.Period > 0 && r.Period < w.Len():
		return cause.PeriodTooShort.Invalid("period", cause.Args{"period": r.Spec.GetPeriod(), "window": window})
	}
	return nil
}
