package sim

import (
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// clients write to partitions at random.
type clients struct {
	rate    int // writes a second
	writing bool
	tended  []tended
	// unproven holds the partitions that have yet to take a write, while healing.
	unproven map[assignment.Key]bool
}

func (cl *clients) acknowledged(key assignment.Key) { delete(cl.unproven, key) }

func (c *Cluster) setWriteRate(rate int) {
	if c.clients.rate = rate; c.clients.writing {
		return
	}
	var write func()
	write = func() {
		if c.clients.writing = c.clients.rate > 0; !c.clients.writing {
			return
		}
		if live := c.checker.live(); len(live) > 0 {
			p := live[c.rand.IntN(len(live))]
			to := p.Leader
			if c.chance(10) { // a client with old metadata, which may find a deposed leader
				to = p.Replicas[c.rand.IntN(len(p.Replicas))]
			}
			if r := c.replica(to, p.Key); r == nil || r.Leader != to {
				to = p.Leader
			}
			c.writeTo(to, p.Key)
		}
		c.after(time.Second/time.Duration(c.clients.rate), write)
	}
	write()
}

func (c *Cluster) writeTo(broker int32, key assignment.Key) {
	if r := c.replica(broker, key); r != nil {
		r.lead(true)
	}
}
