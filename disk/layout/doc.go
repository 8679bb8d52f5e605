// Package layout reads and writes the inside of a Kafka log directory: replica
// folders and their names, partition.metadata, the offset checkpoints and the
// clean-shutdown marker.
//
// [Kafka] is the default layout of a node. Each of its changes is durable when
// it returns and may be repeated after a failure, and no crash leaves a
// directory that Kafka would refuse. Callers hold the directory's lock, check
// its identity, and make one change to a partition at a time. A [Batch] makes
// many with few syncs.
package layout
