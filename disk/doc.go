// Package disk is the seam between the library and a filesystem.
//
// Everything that logdirs does to a running node's directories goes through
// [FS], so a test can put a failing or crashing disk in its place. [OS] is the
// real one. On top of it, [WriteFile] and [MkdirAll] make changes that survive
// a power cut, and [FS.Lock] on [LockFile] keeps Kafka and other nodes out of
// a directory.
package disk
