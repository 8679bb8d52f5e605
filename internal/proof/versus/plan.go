package main

// The shape of the cluster in the controller rows.
const (
	brokers  = 12
	dirs     = 8
	factor   = 3
	perTopic = 100
)

// place is a directory of a broker, or with wholeBroker all of them.
type place struct{ broker, dir int8 }

const wholeBroker = -1

var nowhere = place{broker: -1}

func (p place) covers(q place) bool {
	return p.broker == q.broker && (p.dir == q.dir || p.dir == wholeBroker)
}

// plan says where each partition's replicas go, the leader first. Both sides get
// the same one, and it tells what their state must be afterwards.
type plan [][factor]place

func newPlan(partitions int) plan {
	p := make(plan, partitions)
	var held [brokers]int
	for i := range p {
		for r := range factor {
			broker := i % brokers
			if r > 0 { // Followers shift, so that a broker fails over to all the others.
				broker = (broker + 1 + (i/brokers+r)%(brokers-1)) % brokers
			}
			p[i][r] = place{int8(broker), int8(held[broker] % dirs)}
			held[broker]++
		}
	}
	return p
}

// without returns how many partitions change when a place is lost, and the state then.
func (p plan) without(lost place) (changed int, state digest) {
	for _, replicas := range p {
		led := false
		for _, at := range replicas {
			alive := !lost.covers(at)
			state.add(at, alive, alive && !led)
			led = led || alive
			if !alive {
				changed++
			}
		}
	}
	return changed, state
}

// digest sums up every replica of a cluster, in order. Driver.java computes it too.
type digest int64

func (d *digest) add(at place, inSync, leads bool) {
	bits := digest(at.broker)<<10 | digest(at.dir)<<2
	if inSync {
		bits |= 2
	}
	if leads {
		bits |= 1
	}
	*d = *d*1000003 + bits
}
