package spec

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Limits on a reservation. Its horizon is MaxDuration.
const (
	MaxStages      = 32
	MaxOccurrences = 5_000
)

func (c *checker) reservation(r *musterv1.Reservation) {
	r.Status = nil
	r.Queue = cmp.Or(r.Queue, state.DefaultQueue)
	r.Arrival = cmp.Or(r.Arrival, "+0s")
	r.Combine = cmp.Or(r.Combine, "all")
	r.Prefer = cmp.Or(r.Prefer, "early")

	c.name("name", r.Name, dotted)
	c.name("queue", r.Queue, path)
	c.time("arrival", &r.Arrival)
	c.time("deadline", &r.Deadline)
	if r.Period != "" {
		period := c.duration("period", &r.Period, 0)
		switch {
		case c.faults.Has("period"):
		case period == 0:
			r.Period = ""
		case period%time.Minute != 0:
			c.fail("period", "%s is not a whole number of minutes; write one like 30m, 24h or 168h", r.Period)
		}
	}
	if r.Until != "" {
		c.time("until", &r.Until)
		if r.Period == "" {
			c.fail("until", "ends a reservation that repeats; give a period, or remove until")
		}
	}
	if _, ok := state.Combines[r.Combine]; !ok {
		c.fail("combine", "%q is no way to combine stages; write all, any, order or orderNoGap", r.Combine)
	}
	if r.Prefer != "early" && r.Prefer != "late" && r.Prefer != "quiet" {
		c.fail("prefer", "%q is not a preference; write early, late or quiet", r.Prefer)
	}
	c.count("maxClusters", &r.MaxClusters, 1, MaxClusters)
	c.labels("clusterSelector", r.ClusterSelector)
	if len(r.Stages) == 0 || len(r.Stages) > MaxStages {
		c.fail("stages", "the reservation has %d stages; give it from 1 to %d", len(r.Stages), MaxStages)
		return
	}
	names, modelChoices := map[string]bool{}, 1
	for i, stage := range r.Stages {
		at := "stages[" + strconv.Itoa(i) + "]."
		c.stage(at, stage, &modelChoices)
		if names[stage.Name] {
			c.fail(at+"name", "%q names two stages; rename one", stage.Name)
		}
		names[stage.Name] = stage.Name != ""
	}
}

func (c *checker) stage(at string, stage *musterv1.Stage, modelChoices *int) {
	if stage.Name != "" {
		c.name(at+"name", stage.Name, plainName)
	}
	asks, amounts := false, c.quantities(at+"resources", stage.Resources)
	for _, amount := range amounts {
		asks = asks || amount > 0
	}
	if !asks {
		c.fail(at+"resources", "asks for nothing; say what each pod takes, as in {cpu: 8}")
	}
	count := c.count(at+"count", &stage.Count, 1, MaxPods)
	gang := c.count(at+"gang", &stage.Gang, count, MaxPods)
	if count%gang != 0 && !c.faults.Has(at+"count") {
		c.fail(at+"gang", "count %d is not a multiple of %d; change one of them", count, gang)
	}
	c.duration(at+"duration", &stage.Duration, time.Millisecond)
	c.labels(at+"nodeSelector", stage.NodeSelector)
	c.models(at+"gpuModels", stage.GpuModels, amounts, modelChoices)
}

// Layouts of times, once a space or a small letter is put right. Each may have a fraction of a second.
var layouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

func (c *checker) time(field string, text *string) {
	if after, relative := strings.CutPrefix(*text, "+"); relative {
		c.duration(field, &after, 0)
		*text = "+" + after
		return
	}
	tidy := strings.ReplaceAll(strings.Replace(strings.ToUpper(*text), " ", "T", 1), " ", "")
	for _, layout := range layouts {
		t, err := time.Parse(layout, tidy)
		if _, bare := time.Parse(layout, tidy+"Z"); err != nil && bare == nil {
			c.fail(field, "%s has no UTC offset, so it is ambiguous; end it with Z, or with one like +01:00", *text)
		}
		if err != nil {
			continue
		}
		t = t.UTC()
		if t.Year() < 1971 || t.Year() > 2100 {
			c.fail(field, "%s is out of range; write a time within the horizon of 10 years", *text)
		}
		*text = t.Format(time.RFC3339Nano)
		return
	}
	c.fail(field, "%q is not a time; write one with a UTC offset, like 2027-01-05T22:00:00Z, or one like +10m", *text)
}
