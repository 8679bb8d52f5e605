// Package compattest lets Apache Kafka judge this project: its broker runs on
// directories that logdirs formatted, served and rearranged, and its controller
// leads whole nodes through disk faults.
//
// The tests need Linux, Java and Maven:
//
//	go test -tags kafka ./internal/proof/compattest
//
// With -whole-runbook they run every procedure of docs/runbook.md that is for Kafka,
// on each kind of quorum and node, which takes some minutes more.
package compattest
