package sim

import (
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/replication"
)

// clients write to partitions at random.
type clients struct {
	rate    int // writes a second
	changes int // counts changes of the rate, each of which ends the writes at the old one
	// unproven holds the partitions that have yet to take a write, while healing.
	unproven map[assignment.Key]bool
}

func (cl *clients) acknowledged(key assignment.Key) { delete(cl.unproven, key) }

// setWriteRate takes effect at once, with a write.
func (c *Cluster) setWriteRate(rate int) reason {
	if rate == c.clients.rate {
		return alreadySo
	}
	c.clients.rate = rate
	c.clients.changes++
	changes := c.clients.changes
	var write func()
	write = func() {
		if rate > 0 && changes == c.clients.changes {
			c.writeAtRandom()
			c.after(time.Second/time.Duration(rate), write)
		}
	}
	write()
	return applied
}

func (c *Cluster) writeAtRandom() {
	live := c.checker.live()
	if len(live) == 0 {
		return
	}
	p := live[c.rand.IntN(len(live))]
	to := p.Leader
	if c.chance(10) { // This client has old metadata, and may find a deposed leader.
		to = p.Replicas[c.rand.IntN(len(p.Replicas))]
	}
	if r := c.replica(to, p.Key); r == nil || r.log.Leads(replication.NoEpoch) != nil {
		to = p.Leader
	}
	c.writeTo(to, p.Key)
}

// writeTo reports false if the write is refused at once.
func (c *Cluster) writeTo(broker int32, key assignment.Key) bool {
	r := c.replica(broker, key)
	c.watch.tried(broker, key, r)
	return r != nil && r.produce()
}
