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

const clusterDifferences = `error-to-leader, idle-to-leader, faults: real processes, and ext4 on loop devices
  - One durable controller, default settings, no logging. The clock runs from the fault until another
    broker says that it leads every partition that was led from that disk.
  - The two rows have 3 brokers x 8 directories and 1,000 partitions of 3 replicas. Each round kills
    another disk of one broker, which holds about 125 replicas, a third of them leaders.
    The first disk warms up and is not counted.
  - Writes are 1 KiB, about 200 a second, acknowledged by the leader alone without a sync.
  - Kafka is a whole broker: its followers fetch, and a new leader starts and stops fetchers. logdirs
    is a library, here in a minimal host that appends to files. Its followers fetch too, with one
    call for each partition.
  - Kafka's controller waits up to 25 ms to batch a write (controller.quorum.append.linger.ms).
  - Kafka finds an idle disk dead by its checkpoint every 5 s, logdirs by its probe every 1 s. The
    rounds are spread evenly over each side's period.
  - The faults happen once each, all at the same time, to separate brokers under writes. The time
    for a full disk includes filling it.
  - Kafka finds an unmounted disk when its log cleaner misses a checkpoint file, which it reads every
    15 s. Until it has found out, each side takes writes through its open files.`

const formatDifferences = `format: the whole process, for a broker with 12 new directories
  - Both read the same server.properties. Most of Kafka's time is the start of a JVM, which no user
    of the command can avoid. It runs without its shell script, and with a lighter logger than Log4j.`
