// Package kraft connects a node to the controller quorum of a Kafka cluster.
//
// A [Client] is a logdirs.Controller. It finds the active controller, follows
// it through elections, and reads the metadata log as an observer. Give [New]
// the cluster's ID and the controllers' addresses, or get the addresses and
// security settings from a broker's server.properties with [ReadConfig].
//
// A client also creates topics and adds partitions, with the same calls as a
// controller.Service.
//
// # Errors
//
// A refusal wraps an errcode.Code. Five of them no retry can cure:
//
//   - InconsistentClusterID: the controllers belong to another cluster.
//   - HistoryMismatch: their log lacks metadata that the node has acted on.
//   - SASLAuthenticationFailed: the login was refused, or one is required.
//   - ClusterAuthorizationFailed: the principal lacks CLUSTER_ACTION.
//   - UnsupportedVersion: the cluster does not track directories, an address
//     is not a controller's, or the log holds a record too new to read.
//
// An error without a code leaves the outcome open. That includes Kafka's
// NOT_CONTROLLER and REQUEST_TIMED_OUT, which a controller also answers for a
// write that its successor goes on to commit.
package kraft
