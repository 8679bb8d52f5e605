// Package admin lets an operator reach a node while it runs: an HTTP handler for the host to
// serve, a client for it, and Prometheus metrics.
//
// The easy way is one call after logdirs.Open:
//
//	server, err := admin.Serve("/run/broker/admin.sock", admin.Config{Node: node, Copy: logdirs.CopyFiles})
//	if err != nil {
//		return err
//	}
//	defer server.Close()
//
// The command logdirs then takes that path as --node, and so does [NewClient].
//
// The handler decides for itself who is an operator, wherever it is mounted: a caller on a socket
// that [Listen] made, or one with a certificate from Config.ClientCAs. Anyone else gets liveness,
// readiness and metrics, and nothing more.
package admin
