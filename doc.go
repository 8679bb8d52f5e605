// Package logdirs gives a broker Kafka KRaft's model of disks (KIP-858). Each
// log directory has an identity, the controller knows which replica lives
// where, and a disk that dies, fills or hangs costs its own replicas and
// nothing else.
//
// A [Node] owns a broker's directories and its session with the [Controller].
// The broker, called the host here, owns the records: it reads, writes and
// replicates them.
//
// # What the host does
//
//  1. Format the directories, once, with [FormatOnce] or the logdirs command.
//  2. [Open] a node. Package controller/local is a controller in the same
//     process, controller/quorum a replicated one, and kraft joins Kafka's.
//  3. Follow the events that Config.OnEvent gets. [Created] and [Opened] hand
//     over a [Replica], [Leader] and [Follower] give it a role, and [Offline] or
//     [Removed] takes it away.
//  4. Do all I/O on a replica inside [Replica.Write], [Replica.Read] or
//     [Replica.Reclaim], and return the filesystem's errors from there, wrapped
//     or not. [Replica.Discard] a copy whose records are corrupt.
//  5. Acknowledge a record only when Write has returned nil, after a sync, on
//     every member of the ISR and on any that the leader has proposed for it.
//     Under Kafka's controller, acknowledge nothing while Partition.Eligible is
//     not empty.
//  6. As a leader, keep the ISR current with [Node.ProposeISR]. Count a
//     follower as level only by a fetch that it made in the partition's present
//     PartitionEpoch, which it sends along: a replica that is rebuilt starts
//     empty.
//  7. Exit, or open a new node, when [Node.Done] closes.
//
// A host without replication has nothing to do for 6, and 5 is one Write.
//
// # What the node does
//
// It checks and locks the directories, registers, makes and removes replica
// folders and reports where they are. It probes every disk each second. When
// one fails it shuts out all I/O there, has the controller move leadership at
// once, and only then tells the host. If the controller cannot be told, a
// watchdog stops the node. It never lets an empty or outdated copy stand in for
// an in-sync one.
package logdirs
