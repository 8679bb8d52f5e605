// Package engines is a small replicating broker on Pebble. It shows how to put a storage engine
// behind the node's gate, with a store for each replica or one for each disk. Read it in this order:
//
//	store.go    opens an engine under a hold, and closes it when its place ends
//	files.go    gives the engine the gated filesystem, and keeps errors from ending the process
//	log.go      keeps one replica's records in a store
//	broker.go   follows the node's events, and moves and deletes records
//	fetch.go    replicates
//
// It is a module of its own, so that users of the library do not depend on Pebble. Its tests put
// it through real faults, which takes Linux and root:
//
//	go test -C internal/proof/engines -tags faults .
package engines
