// Package core is the broker's state machine. It has no goroutine, clock or I/O
// of its own: news and the time go in; controller calls, disk tasks, news for the
// host and the next wake-up time come out. Node runs it in real time and package
// sim in fake time.
//
// A driver feeds it with [Core.Metadata], [Core.Answer] and [Core.Finish], and
// calls [Core.Step] after each of them, after Config.Notify, and at the wake-up
// time. It is not safe for concurrent use.
//
// Each fact has one owner:
//
//	failure.Gate         a directory's health, as its I/O has shown it
//	Dir                  how far a directory is on its way into service (dir.go)
//	failure.Monitor      which directories are usable, and the watchdog's deadlines
//	heartbeat.Lifecycle  the session with the controller
//	assignment.View      the metadata
//	assignment.Replica   a replica's copies, and which of them is in use
//	Replica              what the host has been handed (replica.go)
//	replication.Log      an open copy's offsets, and its decisions as leader or follower
//	dirJournal           what a directory knows of the controller's history (journal.go)
//	heldFolders          which folders the host has yet to let go of (holds.go)
//	pace                 whether a disk is slow (slow.go)
//	Move                 how far a move between directories has come (move.go)
//
// docs/architecture.md has the diagrams, and docs/glossary.md the words.
package core
