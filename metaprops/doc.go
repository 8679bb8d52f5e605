// Package metaprops reads and writes meta.properties, the file that says which
// cluster and node a Kafka log directory belongs to and gives it its own ID.
//
// [Format] prepares new directories, once. At each start a broker calls [Load]
// on every directory and [Verify] on the set, and [AddID] on those from before
// directories had IDs. Loading never creates or formats anything, so a volume
// that failed to mount is not taken for a new disk. [ReadServerConfig] finds
// the directories in a Kafka server.properties.
//
// A file with a byte-order mark, CRLF or trailing spaces reads as the clean
// one does. Where Kafka would read it differently, the result lists a quirk.
package metaprops
