package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/kraft"
)

// maxDoubts is how many looks in a row may miss a move. Kafka does not list its logs
// at one instant, so a single look may miss a copy that is just being promoted.
const maxDoubts = 5

// Kafka is a running Kafka cluster.
type Kafka struct {
	// BrokerIDs lists the brokers that are alive, in order.
	BrokerIDs []int32

	admin     *kadm.Client
	clusterID string
	timeout   time.Duration
}

// DialKafka connects to a cluster. The timeout applies to each request.
func DialKafka(ctx context.Context, servers []string, security kraft.ClientSecurity, timeout time.Duration) (*Kafka, error) {
	opts := []kgo.Opt{kgo.SeedBrokers(servers...), kgo.ClientID("logdirs"), kgo.DisableClientMetrics()}
	opts = append(opts, kgo.RequestTimeoutOverhead(min(max(timeout, time.Second), 15*time.Minute)))
	if security.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(security.TLS))
	}
	if security.SASL != nil {
		opts = append(opts, kgo.SASL(security.SASL))
	}
	client, err := kadm.NewOptClient(opts...)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	metadata, err := client.BrokerMetadata(ctx)
	if err != nil {
		client.Close()
		return nil, errors.Wrap(err, "cannot reach Kafka; check --bootstrap-server, and the security settings in --command-config")
	}
	return &Kafka{BrokerIDs: metadata.Brokers.NodeIDs(), admin: client, clusterID: metadata.Cluster, timeout: timeout}, nil
}

// Close closes the connections.
func (k *Kafka) Close() { k.admin.Close() }

// KafkaBroker is one broker of a cluster. A move there goes on when this program ends.
type KafkaBroker struct {
	*Kafka
	id int32
}

// Broker returns a broker that is alive.
func (k *Kafka) Broker(id int32) (KafkaBroker, error) {
	if !slices.Contains(k.BrokerIDs, id) {
		return KafkaBroker{}, errors.Errorf("broker %d is not running: the cluster has %v", id, k.BrokerIDs)
	}
	return KafkaBroker{k, id}, nil
}

// Describe lists the directories with their replicas.
func (b KafkaBroker) Describe(ctx context.Context) (Description, error) {
	dirs, err := b.describe(ctx, nil)
	described := Description{ClusterID: b.clusterID, BrokerID: b.id, Dirs: dirs}
	if i := slices.IndexFunc(dirs, func(d Dir) bool { return d.Offline }); i >= 0 {
		described.noMoves = errors.Errorf("%s is offline, and Kafka moves no replica while any of a broker's directories is: "+
			"stop the broker, and use -c", dirs[i].Path)
	}
	return described, err
}

// describe lists all the directories, with some partitions or, for nil, with all.
func (b KafkaBroker) describe(ctx context.Context, only kadm.TopicsSet) ([]Dir, error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	described, err := b.admin.DescribeBrokerLogDirs(ctx, b.id, only)
	if err != nil {
		return nil, errors.Wrapf(err, "describe the log directories of broker %d", b.id)
	}
	futures := map[layout.TopicPartition]kadm.DescribedLogDirPartition{}
	described.EachPartition(func(p kadm.DescribedLogDirPartition) {
		if p.IsFuture {
			futures[layout.TopicPartition{Topic: p.Topic, Index: p.Partition}] = p
		}
	})
	var dirs []Dir
	for _, d := range described.Sorted() {
		dir := Dir{Path: d.Dir, State: "online", Cordoned: d.IsCordoned, Usage: disk.Usage{Bytes: max(d.TotalBytes, 0), FreeBytes: max(d.UsableBytes, 0)}}
		if d.Err != nil {
			dir.State, dir.Offline, dir.Err = "offline", true, d.Err
		}
		for _, topic := range slices.Sorted(maps.Keys(d.Topics)) {
			for _, index := range slices.Sorted(maps.Keys(d.Topics[topic])) {
				if p := d.Topics[topic][index]; !p.IsFuture {
					tp := layout.TopicPartition{Topic: topic, Index: index}
					dir.Replicas = append(dir.Replicas, Replica{tp, p.Size, futures[tp].Dir, futures[tp].Size})
				}
			}
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// cordon leaves cordoned.log.dirs to the operator, who must undo it before the path
// leaves log.dirs.
func (KafkaBroker) cordon(context.Context, []string) (bool, error) { return false, nil }

func (b KafkaBroker) begin(ctx context.Context, flights []*flight) error {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	var req kadm.AlterReplicaLogDirsReq
	for _, f := range flights {
		req.Add(f.To, kadm.TopicsSet{f.Partition.Topic: {f.Partition.Index: {}}})
	}
	answers, err := b.admin.AlterBrokerReplicaLogDirs(ctx, b.id, req)
	if err != nil {
		return errors.Wrapf(err, "ask broker %d to move replicas", b.id)
	}
	for _, a := range answers.Sorted() {
		// The next looks find out whether such a replica is gone.
		if a.Err != nil && !errors.Is(a.Err, kerr.ReplicaNotAvailable) && !errors.Is(a.Err, kerr.UnknownTopicOrPartition) {
			return errors.Wrapf(a.Err, "broker %d refuses to move %s-%d to %s", b.id, a.Topic, a.Partition, a.Dir)
		}
	}
	return nil
}

func (b KafkaBroker) look(ctx context.Context, flights []*flight) ([]Dir, error) {
	// A request that names no partition would list them all, so it names one that no directory lists.
	only := kadm.TopicsSet{layout.MetadataTopic: {0: {}}}
	for _, f := range flights {
		only.Add(f.Partition.Topic, f.Partition.Index)
	}
	dirs, err := b.describe(ctx, only)
	if err != nil {
		return nil, err
	}
	for _, f := range flights {
		err = cmp.Or(err, f.follow(dirs))
	}
	return dirs, err
}

// follow updates a move from Kafka's listing, which is all that Kafka says of it.
func (f *flight) follow(dirs []Dir) error {
	for _, d := range dirs {
		if d.Offline && (d.Path == f.From || d.Path == f.To) {
			return errors.Errorf("%s went offline during the move of %s", d.Path, f.Partition)
		}
	}
	switch r, holder, found := locate(dirs, f.Partition); {
	case holder == f.To && r.MovingTo == "":
		f.stage = arrived
	case r.MovingTo == f.To:
		f.copied, f.doubts = r.Copied, 0
	case f.doubts < maxDoubts:
		f.doubts++
	case !found:
		f.stage = gone
	default:
		return errors.Errorf("%s is bound for %s, not %s: someone else has changed its move, or the broker has dropped it",
			f.Partition, cmp.Or(r.MovingTo, holder), f.To)
	}
	return nil
}
