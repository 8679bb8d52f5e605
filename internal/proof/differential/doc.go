// Package differential holds one test, behind the tag "kafka". It sends seeded
// random requests to this project's controller and to Kafka's, and compares
// every reply and the whole metadata after each.
//
// The two may part only in the ways that docs/differences.md lists. For a long
// run, or other sequences:
//
//	go test -tags kafka -timeout 1h ./internal/proof/differential -requests 100000 -seed 2
package differential
