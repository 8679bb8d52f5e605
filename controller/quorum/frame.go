package quorum

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
)

// A frame holds at most so many brokers, topics and partitions, which keeps it well
// below maxFrame bytes.
const (
	frameBrokers    = 128
	frameTopics     = 256
	framePartitions = 4096
	maxFrame        = 64 << 20
)

// frame is a piece of an update, as a watch sends it in gob. An empty one keeps
// the watch alive. Partitions go in columns, which gob codes many times faster
// than it does structs and arrays.
type frame struct {
	// Last ends an update, and brings its Full, ClusterID, Offset and History.
	Last, Full     bool
	ClusterID      string
	Offset         int64
	Brokers        []assignment.Broker
	RemovedBrokers []int32
	Described      []assignment.Topic
	RemovedTopics  []dirid.ID
	Removed        []assignment.Key
	// Later counts the update's partitions in the frames to come.
	Later int
	// Members comes with the frames that keep the watch alive.
	Members []string

	// Topics has a name and 16 bytes of TopicIDs for each run of partitions.
	Topics   []string
	TopicIDs []byte
	Rows     []int32 // rowSize numbers for each partition
	Lists    []int32 // each partition's replicas, ISR, adding and removing
	Dirs     []byte  // 16 bytes for each replica

	// These came with format 2. They are columns of their own because gob lets a
	// reader skip a field that it does not know, and lets a writer lack one.
	History assignment.History
	MinISRs []byte // one for each partition
	// Standings has, for each partition with eligible or last known replicas, its
	// position in the frame, the lengths of those two lists, and the lists.
	Standings []int32
}

// A row has the topic's position, the index, the leader, the two epochs and the
// lengths of the four lists.
const (
	rowSize = 9
	idSize  = len(dirid.ID{})
)

func cut[T any](list *[]T, most int) []T {
	head := (*list)[:min(most, len(*list))]
	*list = (*list)[len(head):]
	return head
}

// carve returns room for n of the items that are left to read. Only a few
// partitions share memory, since a node that keeps one of them keeps it all.
func carve[T any](spare *[]T, n, left int) []T {
	if len(*spare) < n {
		*spare = make([]T, min(16*n, left))
	}
	return slices.Clip(cut(spare, n))
}

func entries(u *assignment.Update) int {
	return len(u.Brokers) + len(u.Topics) + len(u.Partitions) + len(u.RemovedBrokers) + len(u.RemovedTopics) + len(u.RemovedPartitions)
}

func sendUpdate(u *controller.Excerpt, send func(*frame) error) error {
	for f := new(frame); !f.Last; {
		*f = frame{
			Brokers: cut(&u.Brokers, frameBrokers), RemovedBrokers: cut(&u.RemovedBrokers, framePartitions), Removed: cut(&u.RemovedPartitions, framePartitions),
			Described: cut(&u.Topics, frameTopics), RemovedTopics: cut(&u.RemovedTopics, framePartitions),
			Rows: f.Rows[:0], Lists: f.Lists[:0], Dirs: f.Dirs[:0], MinISRs: f.MinISRs[:0], Standings: f.Standings[:0],
		}
		f.pack(u.Take(framePartitions))
		f.Later = u.Left()
		if f.Later+entries(&u.Update) == 0 {
			f.Last, f.Full, f.ClusterID, f.Offset, f.History = true, u.Full, u.ClusterID, u.Offset, u.History
		}
		if err := send(f); err != nil {
			return err
		}
	}
	return nil
}

func (f *frame) pack(partitions []assignment.Partition) {
	f.Rows = slices.Grow(f.Rows, rowSize*len(partitions))
	f.Lists, f.Dirs = slices.Grow(f.Lists, 6*len(partitions)), slices.Grow(f.Dirs, 3*idSize*len(partitions))
	for i := range partitions {
		p := &partitions[i]
		if i == 0 || p.TopicID != partitions[i-1].TopicID {
			f.Topics, f.TopicIDs = append(f.Topics, p.Topic), append(f.TopicIDs, p.TopicID[:]...)
		}
		f.Rows = append(f.Rows, int32(len(f.Topics)-1), p.Index, p.Leader, p.LeaderEpoch, p.PartitionEpoch)
		for _, list := range [...][]int32{p.Replicas, p.ISR, p.Adding, p.Removing} {
			f.Rows, f.Lists = append(f.Rows, int32(len(list))), append(f.Lists, list...)
		}
		for _, dir := range p.Dirs {
			f.Dirs = append(f.Dirs, dir[:]...)
		}
		f.MinISRs = append(f.MinISRs, byte(p.MinISR))
		if len(p.Eligible)+len(p.LastKnown) > 0 {
			f.Standings = append(f.Standings, int32(i), int32(len(p.Eligible)), int32(len(p.LastKnown)))
			f.Standings = append(append(f.Standings, p.Eligible...), p.LastKnown...)
		}
	}
}

var errBadFrame = errors.New("the controller sent a malformed update")

// addTo adds the frame's content to an update.
func (f *frame) addTo(u *assignment.Update) error {
	if len(f.Rows)%rowSize != 0 || len(f.TopicIDs) != idSize*len(f.Topics) || entries(u) > 5*controller.MaxPartitions {
		return errBadFrame
	}
	u.Full, u.ClusterID, u.Offset, u.History = f.Full, f.ClusterID, f.Offset, f.History
	u.Brokers = append(u.Brokers, f.Brokers...)
	u.RemovedBrokers = append(u.RemovedBrokers, f.RemovedBrokers...)
	u.Topics, u.RemovedTopics = append(u.Topics, f.Described...), append(u.RemovedTopics, f.RemovedTopics...)
	u.RemovedPartitions = append(u.RemovedPartitions, f.Removed...)
	if n := len(f.Rows) / rowSize; n > cap(u.Partitions)-len(u.Partitions) {
		u.Partitions = slices.Grow(u.Partitions, max(n+min(max(f.Later, 0), 4*framePartitions), len(u.Partitions)))
	}
	var numbers []int32
	var dirs []dirid.ID
	for row := range slices.Chunk(f.Rows, rowSize) {
		topic, lengths := int(row[0]), row[5:]
		total := int(lengths[0] + lengths[1] + lengths[2] + lengths[3])
		if topic < 0 || topic >= len(f.Topics) || slices.Min(lengths) < 0 || slices.Max(lengths) > controller.MaxReplicas ||
			total > len(f.Lists) || idSize*int(lengths[0]) > len(f.Dirs) {
			return errBadFrame
		}
		p := assignment.Partition{
			Key:   assignment.Key{TopicID: dirid.ID(f.TopicIDs[idSize*topic:]), Index: row[1]},
			Topic: f.Topics[topic], Leader: row[2], LeaderEpoch: row[3], PartitionEpoch: row[4],
			Dirs: carve(&dirs, int(lengths[0]), len(f.Dirs)/idSize),
		}
		lists := carve(&numbers, total, len(f.Lists))
		copy(lists, cut(&f.Lists, total))
		for i, list := range [...]*[]int32{&p.Replicas, &p.ISR, &p.Adding, &p.Removing} {
			if lengths[i] > 0 {
				*list = slices.Clip(cut(&lists, int(lengths[i])))
			}
		}
		for i := range p.Dirs {
			p.Dirs[i] = dirid.ID(cut(&f.Dirs, idSize))
		}
		u.Partitions = append(u.Partitions, p)
	}
	return f.addStandings(u.Partitions[len(u.Partitions)-len(f.Rows)/rowSize:])
}

// addStandings gives the frame's partitions their minimum, and their eligible and
// last known replicas.
func (f *frame) addStandings(partitions []assignment.Partition) error {
	if len(f.MinISRs) != 0 && len(f.MinISRs) != len(partitions) {
		return errBadFrame
	}
	for i, minimum := range f.MinISRs {
		partitions[i].MinISR = int32(minimum)
	}
	for len(f.Standings) > 0 {
		head := cut(&f.Standings, 3)
		if len(head) < 3 || slices.Min(head) < 0 || int(head[0]) >= len(partitions) ||
			max(head[1], head[2]) > controller.MaxReplicas || int(head[1]+head[2]) > len(f.Standings) {
			return errBadFrame
		}
		p := &partitions[head[0]]
		p.Eligible = append([]int32(nil), cut(&f.Standings, int(head[1]))...)
		p.LastKnown = append([]int32(nil), cut(&f.Standings, int(head[2]))...)
	}
	return nil
}
