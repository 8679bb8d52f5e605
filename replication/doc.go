// Package replication makes the decisions of Kafka's replication protocol: what is
// committed, who is in the ISR, and where a follower must truncate. The broker keeps the
// bytes and the wire.
//
// A broker built on logdirs.Node reaches all of this through logdirs.Replica, and needs
// only the plain types here, such as [Fetch] and [Answer].
//
// A broker with a runtime of its own keeps one [Set], which batches ISR proposals, and a
// [Log] for each open copy. It asks the log before each change to the records, does the
// I/O, and says when that is done. Nothing here starts a goroutine, reads a clock, touches
// a disk or blocks.
//
// # The rules
//
// A record is committed once every member of the ISR holds it, and every follower that
// is proposed for the ISR. Nothing is appended or committed while the ISR is below
// min.insync.replicas, or while a replica is eligible for election from outside it.
//
// A follower joins the ISR when it holds all that is committed, and all that the leader
// had when it took over. It leaves when it has not reached, within
// replica.lag.time.max.ms, where the leader's log ended at the start of that time.
//
// A fetch is a promise to hold every record before its offset, and may arrive late. So a
// copy that replaces another is [Log.Behind] until it holds all that the other promised,
// and must not be recorded as the replica until then.
package replication
