package plot

import (
	"slices"
	"strings"

	"github.com/logdirs/logdirs/replication"
)

// hostPlots aim at the host's part, which in the simulator is never at fault.
func hostPlots() []string {
	// A replica has records to truncate only if it has led.
	const lead = "reassign $part $lineup; run 1s; elect preferred $part; run 10ms; "
	return []string{
		"write $part; crash all; start all",
		"crash all after=$count; write $part; write $part; crash all; start all",
		lead + "drop $broker fetch; write $part; write $part; kill $broker; run 10s; write $part; connect $broker; start $broker",
		"error $held $nospace write after=$few; write $part; write $part; $wait",
		"error $held $nospace write; write $part; mend $held; write $part",
		// Only the host hears of this failure, since the node's probes go well.
		"error $held EIO sync; write $part; write $part; crash all; start all",
		// A deposed leader has a long tail to cut. Clients rest, so that little is written over it before the power fails.
		lead + "drop $broker fetch; writes 100; run 200ms; writes 0; drop $broker; run 10s; connect $broker; run 3s; " +
			"writes 30; run 200ms; writes $rate; crash all; start all",
		// What a killed process has not synced is in the cache when the next one recovers.
		"writes 0; slow $held 4s; write $part; kill $broker; mend $held; start $broker; run 12s; crash all; start all; writes $rate",
		"hold $broker fetch; write $part; delete $topic; $create; run 300ms; write $part; release $broker; connect $broker",
		// Other replicas would make up for a bad copy, so this moves the only one.
		"reassign $part $broker; run 1s; slow $broker/$to 100ms; move $held $to; writes 40; run 2s; writes $rate; mend $broker/$to",
	}
}

// NewForHost is [New] for real hosts. It leaves out each plot with a step whose first word is refused.
func NewForHost(choose func(n int) int, refused func(verb string) bool) *Generator {
	g := &Generator{choose: choose, forHost: true, rate: 2}
	g.Brokers, g.Dirs, g.NoIDs = []int{3, 2, 3, 1, 3, 4}[choose(6)], []int{2, 1, 2, 3}[choose(4)], choose(10) == 9
	g.Durability, g.MinISR = replication.Durability(choose(4)/3), []int{0, 0, 0, 1, 2, 3}[choose(6)]
	playable := func(all []string) []string {
		return slices.DeleteFunc(all, func(plot string) bool {
			return slices.ContainsFunc(strings.Split(plot, "; "), func(step string) bool {
				verb, _, _ := strings.Cut(strings.TrimPrefix(step, "$"), " ")
				return refused(verb)
			})
		})
	}
	// Two plots in five are the host's own.
	common, own := playable(plots()), playable(hostPlots())
	for len(own) > 0 && 3*len(g.mix) < 2*len(common) {
		g.mix = append(g.mix, own...)
	}
	g.mix = append(g.mix, common...)
	g.setup = []string{g.create("a"), "run 100ms", g.fill("writes $rate")}
	g.aim()
	return g
}

// FromBits makes a choice from 0 to n-1 of random bits. Rapid's integers lean heavily to small
// values, which would starve the faults late in a list, but its bits are fair. They still
// shrink to zero, the simplest choice.
func FromBits(n int, bit func() bool) int {
	drawn, span := 0, 1
	for ; span < 4*n; span *= 2 {
		drawn *= 2
		if bit() {
			drawn++
		}
	}
	return int(int64(drawn) * int64(n) / int64(span))
}
