package spec

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (c *checker) queue(queue *musterv1.Queue) {
	queue.Status = nil
	c.name("name", queue.Name, path)
	guarantee := c.quota("", queue.Guarantee, queue.Max)
	c.quantities("userMax", queue.UserMax)
	if queue.GetProtected() && len(queue.Max) == 0 {
		c.fail("protected", "needs a max, since nobody can take back what the queue borrows; give one, or remove protected")
	}
	c.unsupported("maxReserved", len(queue.MaxReserved) > 0)
	c.unsupported("maxReservedAverage", len(queue.MaxReservedAverage) > 0)

	sums := map[string]int64{}
	for _, cluster := range sortedKeys(queue.Clusters) {
		at, local := "clusters."+cluster, queue.Clusters[cluster]
		c.name(at, cluster, plainName)
		amounts := c.quota(at+".", local.GetGuarantee(), local.GetMax())
		for _, name := range sortedKeys(amounts) {
			if sums[name] += amounts[name]; sums[name] > guarantee[name] {
				c.fail(at+".guarantee."+name, "the guarantees in clusters add up to %s, more than the queue's own %s, of which they are part; lower them, or raise that",
					resource.Format(name, sums[name]), resource.Format(name, guarantee[name]))
			}
		}
	}
}

// quota checks a guarantee and a max, and returns the guarantee's amounts.
func (c *checker) quota(at string, guarantee, limit map[string]string) map[string]int64 {
	least, most := c.quantities(at+"guarantee", guarantee), c.quantities(at+"max", limit)
	for _, name := range sortedKeys(most) {
		if least[name] > most[name] {
			c.fail(at+"guarantee."+name, "%s exceeds max %s; lower the guarantee or raise max", guarantee[name], limit[name])
		}
	}
	return least
}
