// Package assignment keeps the controller's record of which directory holds
// each replica true to a broker's disks.
//
// A [View] holds the broker's metadata, built from the controller's updates.
// A [Replica] knows one partition's copies on the broker's disks.
// [Replica.Reconcile] compares them with the metadata and returns a [Plan]: which
// copy to use, whether to create one, and what to report. A [Placement] picks the
// directory for a new copy. A [Queue] batches reports into requests and repeats each
// until the metadata shows it.
//
// Nothing here starts a goroutine, reads a clock or touches a disk, and nothing
// is safe for concurrent use.
package assignment
