package spec

import (
	"strings"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

func (c *checker) queue(queue *musterv1.Queue) {
	queue.Status = nil
	c.name("name", queue.Name, path)
	if levels := strings.Count(queue.Name, ".") + 1; levels > musterv1.MaxQueueLevels {
		c.fail("name", "has %d levels, and the limit is %d; use fewer", levels, musterv1.MaxQueueLevels)
	}
	c.quota("", queue.Guarantee, queue.Max)
	c.quantities("userMax", queue.UserMax)
	if queue.GetProtected() && len(queue.Max) == 0 {
		c.fail("protected", "needs a max, since nobody can take back what the queue borrows; give one, or remove protected")
	}
	if queue.MaxGracePeriod != "" {
		c.duration("maxGracePeriod", &queue.MaxGracePeriod, 0)
	}
	c.queuePolicy(queue)
	c.quantities("maxReserved", queue.MaxReserved)
	c.quantities("maxReservedAverage", queue.MaxReservedAverage)

	for _, cluster := range sortedKeys(queue.Clusters) {
		at, local := "clusters."+cluster, queue.Clusters[cluster]
		c.name(at, cluster, plainName)
		c.quota(at+".", local.GetGuarantee(), local.GetMax())
	}
	for _, model := range sortedKeys(queue.GpuModels) {
		at, local := "gpuModels."+model, queue.GpuModels[model]
		c.model(at, model)
		c.quota(at+".", local.GetGuarantee(), local.GetMax())
	}
}

func (c *checker) queuePolicy(queue *musterv1.Queue) {
	var usual, most time.Duration
	if queue.DefaultTimeLimit != "" {
		usual = c.duration("defaultTimeLimit", &queue.DefaultTimeLimit, time.Millisecond)
	}
	if queue.MaxTimeLimit != "" {
		most = c.duration("maxTimeLimit", &queue.MaxTimeLimit, time.Millisecond)
	}
	if most > 0 && usual > most {
		c.fail("defaultTimeLimit", "%s exceeds maxTimeLimit %s; lower the default or raise the maximum", queue.DefaultTimeLimit, queue.MaxTimeLimit)
	}
	if queue.Order != "" && queue.Order != "age" && queue.Order != "fair" {
		c.fail("order", "%.64q is not an order; write age or fair", queue.Order)
	}
	if queue.TimeSlice != "" {
		if slice := c.duration("timeSlice", &queue.TimeSlice, 0); 0 < slice && slice < time.Second {
			c.fail("timeSlice", "%s is less than a start takes; write 1s or more, or 0s for no slices", queue.TimeSlice)
		}
	}
}

func (c *checker) quota(at string, guarantee, limit map[string]string) {
	least, most := c.quantities(at+"guarantee", guarantee), c.quantities(at+"max", limit)
	for _, name := range sortedKeys(most) {
		if least[name] > most[name] {
			c.fail(at+"guarantee."+name, "%s exceeds max %s; lower the guarantee or raise max", guarantee[name], limit[name])
		}
	}
}
