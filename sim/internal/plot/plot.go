// Package plot makes up the steps of random scenarios.
package plot

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/replication"
)

// Generator makes up steps from a source of choices, which is how seeds and
// rapid share one fault model. choose(n) returns a number from 0 to n-1, and lower
// numbers give simpler runs.
type Generator struct {
	// The cluster that the steps are for.
	Brokers, Dirs int
	NoIDs         bool
	Durability    replication.Durability
	MinISR        int

	// dense runs have one partition, busy clients, and milliseconds between faults.
	// They find races, and the others find what needs timeouts or many replicas.
	dense bool
	rate  int // writes a second
	// forHost runs are short and sparse, since real hosts take more time than the simulator.
	forHost bool

	mix    []string
	setup  []string
	choose func(int) int
	// Faults that meet on one broker, disk and partition find more than scattered
	// ones, so most steps aim at these.
	broker, dir int
	to          int // the directory that moves aim at
	partition   string
}

// plots are short runs of steps, with $-words to fill in. Each step of a plot is
// sometimes left out, and the rest of the run may come between them.
func plots() []string {
	return []string{
		"fail $disk; $wait; mend $disk; restore $disk",
		"fail $held; $wait",
		"readonly $disk; $wait; mend $disk; restore $disk",
		"error $disk $errno $op count=$count; $wait; mend $disk; restore $disk",
		"error $held EIO $write; $wait; restore $disk",
		"fill $disk; $wait; mend $disk",
		"fill b1/$part; fill $anybroker/$part; fill $anybroker/$part; $wait",
		"hang $disk $hang; $wait; mend $disk",
		"slow $disk $slow; $wait; mend $disk",
		"unmount $disk; $wait; mend $disk; restore $disk",
		"blank $disk; $wait; replace $disk",
		"kill $broker; blank $held; replace $disk; start $broker",
		"fail $disk; $wait; retire $disk",
		"unlist $disk; start $broker; $wait; list $disk; start $broker",
		"repath $disk; start $broker",
		"swap $disk $broker/$dir; start $broker",
		"swap $disk $anybroker/$dir; start all; $wait",
		"clone $disk; start $broker",
		"mv $held $dir; start $broker",
		"rm $held; start $broker",
		"untrack $broker; fail $disk; start $broker",
		"move $held $dir; $blink; cancel $held",
		"move $held $dir; $blink; fail $broker/$dir",
		"crash $broker after=$count; move $held $dir; $wait; start $broker",
		"hold $broker assign; move $held $dir; $wait; fail $broker/$dir; pass $broker; $blink; release $broker",
		"discard $held; $wait",
		"crash $broker after=$count; discard $held; $blink; error $disk $errno $op count=$count; $wait; start $broker; mend $disk; restore $disk",
		"move $held $dir; $blink; discard $held",
		"cordon $disk; $wait; uncordon $disk",
		"kill $broker; $wait; start $broker",
		"stop $broker; $wait; start $broker",
		"crash $broker; $wait; start $broker",
		"crash all; start all",
		"kill $other; kill $other; $wait; start all",
		"crash $broker after=$count; $create; $wait; start $broker",
		"kill $broker; start $broker; crash $broker after=$count; $wait; start $broker",
		"drop $broker; $wait; connect $broker",
		"drop $broker $traffic; $wait; connect $broker",
		"drop $broker assign; delete $topic; $create; $blink; fail $disk; $wait",
		"drop $broker heartbeat; $wait; fail $disk; connect $broker",
		"mute $broker $traffic; $wait; connect $broker",
		"hold $broker $traffic; $wait; pass $broker; $wait; release $broker shuffled",
		"hold $broker metadata; $wait; connect $broker",
		"noise $someone $delay loss=$percent repeat=$percent; $wait; connect all",
		"controller failover",
		"controller slow; $wait; controller failover",
		"controller pause; $wait; controller resume",
		"controller overload; fail $disk; $wait; fail $broker/$dir; $wait; controller resume",
		"controller overload; fail $disk; run 28s; fail $broker/$dir; run 15s; controller resume",
		"controller slow; hang $disk; hang $other/$dir; run 6s; controller failover; run 1s; mend $disk",
		"drop all; run 12s; fail $held; run 3s; connect $broker; $wait; connect all",
		"drop $broker; run 12s; fail $disk; fail $broker/$dir; run 3s; connect $broker",
		"drop $broker assign; delete $topic; $create; run 300ms; fail $disk; run 45s; connect $broker",
		"stop $broker; hold all isr; start $broker; run 3s; fail $held; run 3s; connect all",
		"$create",
		"delete $topic; $blink; $create",
		"reassign $part $replicas",
		"slow $disk $slow; reassign $part $broker; $blink; reassign $part $other; $blink; reassign $part $broker; $wait; mend $disk",
		"elect preferred $part",
		"writes 0; fail $held syncs; run 3s; writes $rate; mend $disk; restore $disk",
		"error $held $nospace sync; $wait; mend $disk",
		"overmount $disk; $wait; restore $disk; mend $disk; restore $disk",
		"lock $disk; start $broker; $wait; mend $disk",
		"vanish $held; $wait",
		"move $held $to; $blink; vanish $held",
		"stop $broker; mv $held $to; start $broker; $blink; vanish $held",
		"untrack $broker; cp $held $to; cp $held $dir; start $broker; $wait",
		"fail $disk; $wait; retire $disk; blank $disk; mend $disk; add $disk",
		"unlist $disk; start $broker; $wait; add $disk",
		"hang $held one; run 12s; retire $held; $wait; add $disk; mend $disk",
		"hang $held one; $wait; unregister $broker; run 3s; mend $disk",
		"hang $held one; $wait; move $held $to; $wait; mend $disk",
		"slow $held $slow; move $held $to; $wait; mend $disk",
		"error $broker/$to $errno rename after=2; move $held $to; $wait; mend $broker/$to; restore $broker/$to",
		"error $broker/$to $errno $op after=$count; move $held $to; $wait; mend $broker/$to; restore $broker/$to",
		"error $broker/$to $nospace syncdir after=$syncs count=$few; move $held $to; $wait; mend $broker/$to",
		"writes 0; run 5ms; error $held $errno stat after=2; move $held $to; run 30ms; writes $rate",
		"hold $broker assign; move $held $to; run 6s; pass $broker; run 6s; move $held $dir; $wait; release $broker",
		"hold all isr; discard $held; run 3s; pass all; run 6s; hang $held; run 6s; release all; $blink; mend $disk",
		"hold $broker metadata; move $held $to; run 20ms; $lose; $blink; connect $broker",
		"move $held $to; $blink; cancel $held; move $held $to; $blink; move $held $dir",
		"cordon $broker/$to; move $held $to; $wait; uncordon $broker/$to",
		"error $held $errno remove count=$count; move $held $to; delete $topic; $wait; $create; mend $disk",
		"blank $disk; $wait; error $disk $errno after=$count; replace $disk; crash $broker; mend $disk; start $broker",
		"error $disk $nospace syncdir after=$few; delete $topic; $create; $wait; mend $disk",
		"$create; $blink; crash $broker; start $broker",
		"unregister $broker; $wait",
		"drop $broker; run 12s; impostor $broker; connect $broker",
		"stop $broker; impostor $broker $other/$dir; start $broker",
		"reassign $part $replicas; $blink; cancel-reassign $part",
		"kill $other; reassign $part $replicas; $wait; cancel-reassign $part; start all",
		"$lose; $wait; accept-loss $held",
		"discard $held; stop $other; stop $other; $lose; start $broker; run 3s; accept-loss $held; start all",
		"stop $broker; stop all; rm $held; start $broker; run 3s; start all",
		"reassign $part $broker; run 1s; $lose; run 1s; accept-loss $held; run 1s; $lose; $wait",
		"reassign $part $broker; run 1s; stop $broker; rm $held; start $broker; $wait; elect empty $part",
		"elect unclean $part; elect empty $part; accept-loss $held",

		"drop $broker fetch; $wait; connect $broker",
		"mute $broker fetch; $wait; crash $other; connect $broker; start all",
		"drop $broker; drop $broker fetch; run 12s; $wait; connect $broker",
		"hold $broker fetch; $blink; kill $other; $wait; start all; release $broker shuffled; connect $broker",
		"hold $broker fetch; $blink; $lose; $wait; release $broker; $blink; kill $other; $wait; connect $broker; start all",
		"hold $broker fetch; $blink; crash $broker; start $broker; run 12s; release $broker; $wait; connect $broker",
		"$lose; $blink; hold $broker metadata; $lose; $blink; kill $other; $wait; connect $broker; start all",
		"stop all; blank $held; start all; $wait; heal",
		"crash all; blank $held; start all; $wait; heal",
		"stop all; crash $broker; start $broker; $wait; start all",
		"stop all; outlive $broker",
		"crash all; outlive $broker",
		"crash $broker; kill all; start all; $wait",
		"crash $broker; kill all; start $broker; $wait; start all",
		"stop $other; $wait; crash $broker; start $broker; $wait; start all",
		"stop $broker; start $broker; $blink; crash $broker; $wait; start $broker",

		"store $wrong; $wait; store return",
		"stop all; store $wrong; start all; $wait; store return; start all",
		"store backup; $create; run 1s; store restore; $wait; store return",
		"store backup; stop $broker; run 1s; crash all; store restore; start $broker; $wait; start all; $wait; store return",
		"store backup; drop $broker fetch; run 6s; kill all; store restore; start all; $wait; $recover; start all; connect all",
		"store $wrong; $wait; $recover",
		"stop all; $recover; start all",
		"kill $broker; $wait; crash all; $recover; $wait; start all",
		"drop $broker metadata; $create; run 15s; $wait; connect $broker",

		"busy $held $long; $wait",
		"busy $held $long; busy $other/$part $long; busy $other/$part $long; run 12s",
		"busy $held $long; delete $topic; $blink; $create; $wait",
		"busy $held $long; move $held $to; $wait",
		"slow $held $slow; run 6s; $wait; mend $held",
		"slow $held $slow; slow $other/$part $slow; slow $other/$part $slow; run 6s; kill $other; $wait; start all",
		"hold all assign; slow $held 4s; slow $other/$part 4s; run 3s; connect all; $wait",
		"error $held $nospace sync; $wait; mend $held; run 3s; crash $broker; start $broker",
		"error $held EIO sync; $blink; kill $broker; mend $held; start $broker; run 12s; crash $broker; start $broker",
	}
}

// The write rates of a dense run. It slows down for long waits, in which more
// writes would cost much and find nothing.
const (
	denseRate = 200
	restRate  = 4
)

// New picks a cluster's shape, its density and its mix of faults.
func New(choose func(n int) int) *Generator {
	g := &Generator{choose: choose}
	g.Brokers, g.Dirs, g.NoIDs = []int{3, 2, 3, 1, 4, 5}[choose(6)], []int{2, 3, 2, 1, 4}[choose(5)], choose(10) == 9
	g.Durability, g.MinISR = replication.Durability(choose(3)/2), []int{0, 0, 1, 2, 2, 3}[choose(6)]
	// A run with few kinds of fault goes deep, and one with many goes wide.
	all := plots()
	for range []int{3, 5, 8, 15, len(all)}[choose(5)] {
		g.mix = append(g.mix, all[choose(len(all))])
	}
	g.rate = []int{2, 5, 20, denseRate, denseRate}[choose(5)]
	g.dense = g.rate == denseRate
	g.setup = []string{g.fill("writes $rate"), g.create("a")}
	if g.dense {
		g.setup = append(g.setup, g.pick("run 50ms", "run 3ms"))
	} else {
		if choose(2) == 1 {
			g.setup = append(g.setup, g.create("b"))
		}
		g.setup = append(g.setup, g.pick("run 2s", "run 3ms"))
	}
	g.aim()
	return g
}

// Setup returns the first steps, which create topics and start the clients.
func (g *Generator) Setup() []string { return slices.Clone(g.setup) }

// Next returns some more steps.
func (g *Generator) Next(choose func(n int) int) []string {
	g.choose = choose
	if choose(4) == 3 {
		g.aim()
	}
	var steps []string
	if g.forHost {
		steps = append(steps, g.fill("write $part"))
	}
	for part := range strings.SplitSeq(g.mix[choose(len(g.mix))], "; ") {
		switch choose(g.odds()) {
		case 5:
			steps = append(steps, g.fill("$blink"))
		case 6:
			other := strings.Split(g.mix[choose(len(g.mix))], "; ")
			steps = append(steps, g.fill(other[choose(len(other))]))
		case 7:
			continue
		}
		steps = append(steps, g.fill(part))
		if g.forHost && !strings.HasPrefix(part, "write") && choose(3) == 2 {
			steps = append(steps, g.fill("write $part"))
		}
	}
	if g.forHost {
		return append(steps, g.pick("run 10ms", "run 1s"))
	}
	steps = append(steps, g.fill("$wait"))
	// Without this, many runs would spend most of their time with every disk dead.
	if choose(6) == 5 || g.dense && choose(4) == 3 {
		steps = append(steps, "heal")
	}
	return g.paced(steps)
}

// odds is in how many ways a step of a plot may go, of which three disturb it. A host's few
// runs cannot spare so many plots.
func (g *Generator) odds() int {
	if g.forHost {
		return 24
	}
	return 8
}

// Heal returns the steps that end a run.
func (g *Generator) Heal() []string { return g.paced([]string{"heal"}) }

// paced slows the clients of a dense run down for the steps that take long.
func (g *Generator) paced(steps []string) []string {
	if !g.dense {
		return steps
	}
	var paced []string
	for _, step := range steps {
		wait, err := time.ParseDuration(strings.TrimPrefix(step, "run "))
		if step == "heal" || strings.HasPrefix(step, "outlive") || err == nil && wait >= time.Second {
			paced = append(paced, "run 20ms", fmt.Sprint("writes ", restRate), step, fmt.Sprint("writes ", denseRate))
		} else {
			paced = append(paced, step)
		}
	}
	return paced
}

func (g *Generator) aim() {
	g.broker, g.dir = 1+g.choose(g.Brokers), g.choose(g.Dirs)
	g.to = g.Dirs - 1 - g.choose(g.Dirs)
	g.partition = "a-0"
	if g.forHost {
		g.partition = g.pick("a-0", "a-1")
	} else if !g.dense {
		g.partition = g.pick("a-0", "a-1", "b-0")
	}
}

func (g *Generator) pick(among ...string) string { return among[g.choose(len(among))] }

func (g *Generator) create(topic string) string {
	partitions := 1
	switch {
	case g.dense:
		topic = "a"
	case g.forHost:
		partitions = 2
	default:
		partitions += g.choose(4)
	}
	return fmt.Sprintf("create %s partitions=%d rf=%d", topic, partitions, min(g.Brokers, []int{3, 2, 1, 2}[g.choose(4)]))
}

func (g *Generator) fill(step string) string {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(step, "$")
		b.WriteString(before)
		if !found {
			return strings.TrimSpace(b.String())
		}
		step = strings.TrimLeft(after, "abcdefghijklmnopqrstuvwxyz")
		b.WriteString(g.value(after[:len(after)-len(step)]))
	}
}

func (g *Generator) value(name string) string {
	broker := func(id int) string { return fmt.Sprintf("b%d", id) }
	switch name {
	case "broker":
		return broker(g.broker)
	case "anybroker":
		return broker(1 + g.choose(g.Brokers))
	case "other":
		return broker(1 + (g.broker+g.choose(max(g.Brokers-1, 1)))%g.Brokers)
	case "someone":
		return g.pick(broker(g.broker), "all")
	case "disk":
		return fmt.Sprintf("b%d/d%d", g.broker, g.dir)
	case "dir":
		return fmt.Sprintf("d%d", g.choose(g.Dirs))
	case "to":
		return fmt.Sprintf("d%d", g.to)
	case "lose":
		if g.forHost {
			return "discard " + g.value("held")
		}
		return g.pick("discard ", "vanish ") + g.value("held")
	case "few":
		return fmt.Sprint(1 + g.choose(3))
	case "syncs": // A move syncs folders of its target five times.
		return fmt.Sprint(1 + g.choose(4))
	case "nospace":
		return g.pick("ENOSPC", "EDQUOT")
	case "part":
		return g.partition
	case "topic":
		return g.partition[:1]
	case "held":
		return broker(g.broker) + "/" + g.partition
	case "create":
		return g.create(g.pick(g.partition[:1], "b", "c"))
	case "replicas":
		first, names := g.choose(g.Brokers), make([]string, 1+g.choose(min(g.Brokers, 3)))
		for i := range names {
			names[i] = broker(1 + (first+i)%g.Brokers)
		}
		return strings.Join(names, ",")
	case "lineup": // Up to three replicas, with the broker that faults aim at first.
		names := make([]string, min(g.Brokers, 3))
		for i := range names {
			names[i] = broker(1 + (g.broker-1+i)%g.Brokers)
		}
		return strings.Join(names, ",")
	case "rate":
		return fmt.Sprint(g.rate)
	case "wait":
		if g.forHost {
			return "run " + g.pick("1s", "10ms", "300ms", "4s", "12s")
		}
		if g.dense && g.choose(5) < 4 {
			return fmt.Sprintf("run %dms", 1+g.choose(1<<g.choose(7)))
		}
		return "run " + g.pick("1s", "10ms", "300ms", "3s", "6s", "12s", "15s", "28s", "45s")
	case "blink":
		return fmt.Sprintf("run %dms", 1+g.choose(16))
	case "errno":
		return g.pick("EIO", "ENOSPC", "EDQUOT", "EMFILE", "ENOMEM", "ESTALE", "EROFS")
	case "op":
		return g.pick(append(Operations(), "")...)
	case "write":
		return g.pick("write", "sync")
	case "count":
		return fmt.Sprint(1 + g.choose(1<<g.choose(6)))
	case "wrong":
		return g.pick("blank", "foreign")
	case "recover":
		return g.pick("recover", "recover with-backup")
	case "long":
		return g.pick("300ms", "15s", "45s")
	case "hang":
		return g.pick("", "writes", "one")
	case "slow":
		return g.pick("50ms", "900ms", "4s")
	case "traffic":
		return g.pick("assign", "heartbeat", "register", "isr", "metadata", "fetch")
	case "delay":
		return g.pick("20ms", "3s", "20s", "50s")
	case "percent":
		return g.pick("0", "10", "40")
	}
	return "$" + name
}

// Operations names the disk operations that can be made to fail.
func Operations() []string {
	var names []string
	for op := memdisk.OpOpen; op <= memdisk.OpLock; op++ {
		if op != memdisk.OpClose {
			names = append(names, op.String())
		}
	}
	return names
}
