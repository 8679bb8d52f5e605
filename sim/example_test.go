package sim_test

import (
	"fmt"
	"log"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/sim"
)

func Example() {
	cluster, err := sim.New(sim.Shape{Brokers: 3, Dirs: 2}, sim.System{})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	for _, step := range []string{"create orders b1,b2,b3", "writes 10", "run 5s", "fail b1/orders-0", "run 1s"} {
		if _, err := cluster.Do("%s", step); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(len(cluster.Skipped()), "steps had no effect")
	p, _ := cluster.Partition("orders", 0)
	fmt.Println("leader", p.Leader, "ISR", p.ISR)
	// Output:
	// 0 steps had no effect
	// leader 2 ISR [2 3]
}

func ExampleParse() {
	s, err := sim.Parse(`
		cluster brokers=2 dirs=2
		create orders b1,b2
		run 1s
		write orders-0
		hang b1/orders-0
		run 12s
		show`)
	if err != nil {
		log.Fatal(err)
	}
	report := s.Run(sim.System{})
	fmt.Print(report.Played)
	// Output:
	// cluster brokers=2 dirs=2
	// create orders b1,b2
	// run 1s
	// write orders-0
	// hang b1/orders-0
	// run 12s
	// show
	// > orders-0 leader=b2 isr=b2 acked=1 on b1/d0(given-up) b2/d0
}

func ExampleGenerate() {
	s := sim.Generate(42)
	if err := s.Run(sim.System{}).Err; err != nil {
		log.Fatalf("%v\n%s", err, sim.Shrink(s, sim.System{}))
	}
	fmt.Println("every guarantee held")
	// Output: every guarantee held
}

func ExampleChecker() {
	key := assignment.Key{TopicID: dirid.ID{1}}
	var checker sim.Checker
	for _, e := range []sim.Event{
		{Kind: sim.Started, Broker: 1},
		{At: time.Second, Kind: sim.Failed, Broker: 1, Disk: "sdb"},
		{At: 2 * time.Second, Kind: sim.Admitted, Broker: 1, Disk: "sdb", Key: key, Op: 1},
	} {
		if err := checker.Observe(e); err != nil {
			fmt.Println(err)
		}
	}
	// Output: G2 (a failed directory takes nothing) is broken at 2s: b1 admitted a write on sdb, which it knows to have failed
}
