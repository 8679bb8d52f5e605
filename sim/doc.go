// Package sim runs a cluster of brokers on a fake clock, network and disks,
// breaks things, and checks the guarantees G1 to G10 as it goes.
//
// By default it runs this library's own broker and controller, the very code of
// logdirs.Node and controller/local. A [System] swaps in your own. Either way
// the simulator plays the clients and the host that carries their records, so loss is
// judged on data that was acknowledged.
//
// There are three ways in:
//
//   - [New] returns a [Cluster] to script from Go, one step at a time.
//   - [Parse] reads the same steps from a text [Scenario], and [Scenario.Run]
//     plays it.
//   - [Generate] makes a scenario from a seed. If it fails, [Shrink] cuts it down
//     to the few steps that matter.
//
// A run is deterministic: a scenario gives the same trace on any machine. Package
// simtest runs the search under go test, and a [Checker] also works alone, on
// events from a scheduler of yours. docs/simulator.md lists the steps and faults.
package sim
