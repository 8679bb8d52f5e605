// Package failure decides when a log directory has failed, keeps I/O away from
// it from then on, and makes sure that the cluster hears of it.
//
// A [Classifier] says what an I/O error means for the directory. A [Gate]
// admits each operation through a [Handle], takes back its error, and sees
// from outside when one is stuck. [Probation] decides when a stalled directory
// may return. The [Watchdog] bounds how long a broker may go on leading from
// an offline directory.
//
// Nothing here starts a goroutine, reads a clock or touches a disk.
package failure
