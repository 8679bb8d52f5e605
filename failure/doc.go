// Package failure decides when a log directory has failed, keeps I/O away from
// it from then on, and makes sure that the cluster hears of it.
//
// Put a [Gate] before each directory, and do each replica's I/O in [Handle.Do]. The
// gate judges every error with a [Classifier], and shuts when the disk is at fault. A
// [Monitor] passes that on to the broker's session, its replicas and the [Watchdog],
// which bounds how long the broker may go on leading from an offline directory.
//
// That covers a disk that dies. For one that hangs, call [Gate.Tick] from a timer, and
// let [Probation] decide when it may return.
//
// Nothing here starts a goroutine, reads a clock or touches a disk.
package failure
