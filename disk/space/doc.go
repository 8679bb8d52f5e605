// Package space keeps a full disk from becoming a dead one, and a slow disk
// from exhausting memory.
//
// [Watermarks] say when a disk should stop taking writes and when it may
// resume. [Reserve] sets a little space aside, which [Unreserve] hands back so
// that deletes and checkpoints still work on a full disk. A [Budget] bounds
// the bytes that wait to be written.
package space
