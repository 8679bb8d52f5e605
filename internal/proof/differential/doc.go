// Package differential holds one test, behind the tag "kafka". It sends seeded
// random requests to this project's controller and to Kafka's, and compares
// every reply and the whole metadata after each.
//
// Kafka runs with eligible leader replicas on, from testdata/Controller.java.
//
// The two may differ only in the ways that docs/differences.md lists. A sequence
// avoids those at first, and ends once it has shown the one that it seeks. For a
// long run, or other sequences:
//
//	go test -tags kafka -timeout 1h ./internal/proof/differential -requests 100000 -seed 2
package differential
