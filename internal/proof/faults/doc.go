// Package faults holds the tests that put real nodes, with default settings, on
// disks that really fill up, die, hang or act like NFS. Package faulttest makes
// the faults, which takes Linux and root:
//
//	go test -tags faults ./internal/proof/faults
package faults
