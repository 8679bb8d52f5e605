// Package heartbeat is a broker's side of its session with the controller:
// registering, catching up, being fenced and unfenced, reporting offline
// directories, and shutting down.
//
// [Lifecycle] decides what to send and when. It has no goroutine, clock or
// connection: the caller carries each [Call] to the controller and brings back
// the answer.
package heartbeat
