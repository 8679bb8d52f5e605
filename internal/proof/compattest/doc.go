// Package compattest lets Apache Kafka judge this project: its broker runs on
// directories that logdirs formatted, served and rearranged, and its controller
// leads whole nodes through disk faults.
//
// The tests need Linux, Java and Maven:
//
//	go test -tags kafka ./internal/proof/compattest
package compattest
