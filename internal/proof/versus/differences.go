package main

const controllerDifferences = `failover, memory, assign, fence: the controllers' state machines alone
  - Both get the same placement: 12 brokers x 8 directories, 3 replicas, 100 partitions a topic,
    1,000,000 partitions unless the name says otherwise. After each step, every leader, ISR and
    directory is checked against it.
  - The clock runs from a decoded request to applied state and a list of the changed partitions.
    Neither side writes a log or builds the brokers' metadata. Garbage is collected beforehand.
  - Kafka makes and replays a record for each partition, but does not serialize them here. logdirs
    encodes, checksums and decodes one record, and lists the partitions by key.
  - Kafka's tables also keep an undo history, since it applies records before they commit. logdirs
    applies them afterwards and needs none. Dropping that history is not timed.
  - memory is live heap. It leaves out the second copy that Kafka keeps as its metadata image.
  - The JVM has the flags of Kafka's scripts, a 4 GiB heap in place of 1 GiB, and no logging. It has
    handled 2,000 failures and 300,000 assignments before the first round.`

const clusterDifferences = `Rows with real processes: examples/broker and Kafka, under the same franz-go client
  - 3 brokers, 3 replicas, min.insync.replicas=2, acks=all, and defaults otherwise. The example runs
    with -unsynced, so neither side syncs a record before it acknowledges it.
  - The example has no idempotence, so the client's is off for both, and a retry may store a record
    twice. The client still keeps five requests in flight to each broker, as it does with idempotence.
  - Kafka does more than the example: it keeps offset and time indexes, producer state, a leader
    epoch file, checkpoints, quotas, fetch sessions and many metrics, and runs its log cleaner and
    its group and transaction coordinators. The example checks and stores batches, and replicates.
  - The example has three controllers. Kafka has one, which commits without a round trip, but waits
    up to 25 ms to batch a write (controller.quorum.append.linger.ms).
  - Each JVM has the flags and the 1 GiB heap of Kafka's scripts, and does not log. Each cluster
    takes 5,000 Produce requests first. Both clusters and the client share the machine.`

const leaderDifferences = `error-to-leader, idle-to-leader: from the death of a disk until others lead all that it led
  - 8 directories a broker and 1,000 partitions. Each round kills another ext4 loop device of one
    broker, with about 125 replicas, a third of them leaders. The first warms up and is not counted.
  - Writes are 1 KiB, up to 200 a second, and go straight to that broker.
  - Kafka finds an idle disk dead by its checkpoint every 5 s, logdirs by its probe every 1 s. The
    rounds are spread evenly over each side's period.`

const pauseDifferences = `pause rows: the longest that any partition goes without an acknowledgement
  - 8 directories a broker and 240 partitions. Each round breaks another disk of one broker. Each
    partition that it leads (about 10), or for pause-hung-follower follows (about 20), gets 100 bytes
    every 10 ms, which is the least gap. Every acknowledged record is read back at its offset.
  - The disks are ext4 on loop devices: shut down, frozen, or filled by another file. A dead or full
    one warms up first. A side that is given up on, after 120 s, counts that and plays no more rounds.
  - pause-slow is the 99th percentile of latency, of the records due 10 to 20 s after each operation
    on a FUSE mount began to take 200 ms. That mount has no page cache, so a follower's reads
    are slow too. A side is given up on if one of those records is still out after 120 s.
  - Much of Kafka's pause-dead and pause-full is the client's. Kafka answers KAFKA_STORAGE_ERROR at
    once, the client's metadata still names that broker, and franz-go asks again only after 5 s
    (--metadata-min-age). logdirs holds the answer until it can name the next leader (KIP-951).`

const loadDifferences = `produce, create: 2 directories a broker, on the machine's own filesystem, which is flushed before each turn
  - produce: one client writes 300,000 random records of 1 KiB to 12 partitions, after four such rounds
    to warm up. The client's own work is in both figures. Kafka sends records with sendfile, and the
    example reads them and checks their CRC.
  - create: from CreateTopics for 3,333 partitions until each has acknowledged a record, after a
    quarter as many to warm up. Earlier topics stay. Kafka makes five files for a replica, and the example three.
  - Every record is read back.`

const formatDifferences = `format: the whole process, for a broker with 12 new directories
  - Both read the same server.properties. Most of Kafka's time is the start of a JVM, which no user
    of the command can avoid. It runs without its shell script, and with a lighter logger than Log4j.`
