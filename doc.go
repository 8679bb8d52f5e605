// Package logdirs gives a broker Kafka KRaft's model of disks (KIP-858). Each
// log directory has an identity, the controller knows which replica lives
// where, and a disk that dies, fills or hangs costs its own replicas and
// nothing else.
//
// A [Node] owns a broker's directories and its session with the [Controller].
// The broker, called the host here, owns the records and the wire. The node decides
// what is committed.
//
// # What the host does
//
//  1. Format the directories, once, with [FormatOnce] or the logdirs command.
//  2. [Open] a node. Package controller/local is a controller in the same
//     process, controller/quorum a replicated one, and kraft joins Kafka's.
//  3. Follow the events that Config.OnEvent gets. [Created] and [Opened] hand
//     over a [Replica], [Leader] and [Follower] give it a role, and [Offline] or
//     [Removed] takes it away.
//  4. Do all I/O on a replica inside its methods, and return the filesystem's
//     errors from there, wrapped or not. [Replica.Discard] a copy whose records
//     are corrupt.
//  5. Exit, or open a new node, when [Node.Done] closes.
//
// With one replica, acknowledge a record once a [Replica.Write] that synced it has
// returned nil.
//
// To replicate, give each replica a [Log] with [Replica.Attach], and then call
// [Replica.KeepFetching], which has the host carry a follower's fetches to the leader's
// [Replica.WaitFetch] and the answers to [Replica.Follow]. As the leader, call
// [Replica.Append] and acknowledge after [Replica.WaitCommitted]. If either fails,
// [Node.Redirect] says where the client is to go. docs/guide.md builds such a broker
// step by step.
//
// # What the node does
//
// It checks and locks the directories, registers, makes and removes replica
// folders and reports where they are. It probes every disk each second. When
// one fails it shuts out all I/O there, has the controller move leadership at
// once, and only then tells the host. If the controller cannot be told, a
// watchdog stops the node. It never lets an empty or outdated copy take the place
// of an in-sync one.
//
// For a replica with a log it also syncs, commits, grows and shrinks the ISR, keeps to
// min.insync.replicas, and truncates a follower by leader epoch.
package logdirs
