package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const throttleSetting = "replica.alter.log.dirs.io.max.bytes.per.second"

// fakeKafka is broker 1 with the directories /a, /b and /c, and one topic, t. It does
// on cue what real Kafka cannot be made to. A move ends at the second listing after it began.
type fakeKafka struct {
	testing.TB
	addr *net.TCPAddr

	mu       sync.Mutex
	capacity int64
	dirs     map[string]*fakeDir
	replicas map[int32]*fakeReplica
	throttle *string
	// begun has the throttle under which each move began, and most is the most that were under way at once.
	begun []string
	most  int
	// frozen stops the moves, and refuseSettings fails each change of a setting.
	frozen, refuseSettings bool
	reassigning            bool
	// onMove is called, under the lock, after each request for moves.
	onMove func()
}

type fakeDir struct {
	cordoned, offline bool
	otherFiles        int64
}

type fakeReplica struct {
	dir, future string
	size        int64
	listings    int
}

// startKafka puts a partition of each size in /a, on disks of 1000 bytes.
func startKafka(t testing.TB, sizes ...int64) *fakeKafka {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	k := &fakeKafka{
		TB: t, addr: l.Addr().(*net.TCPAddr), capacity: 1000, onMove: func() {},
		dirs: map[string]*fakeDir{"/a": {}, "/b": {}, "/c": {}}, replicas: map[int32]*fakeReplica{},
	}
	for i, size := range sizes {
		k.replicas[int32(i)] = &fakeReplica{dir: "/a", size: size}
	}
	var running sync.WaitGroup
	t.Cleanup(func() { l.Close(); running.Wait() })
	running.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			running.Go(func() { defer conn.Close(); k.talk(conn) })
		}
	})
	return k
}

// with looks at the broker's state, or changes it.
func (k *fakeKafka) with(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
}

// logdirs demands an exit status, and returns all that the command printed.
func (k *fakeKafka) logdirs(ctx context.Context, status int, args ...string) string {
	k.Helper()
	var out bytes.Buffer
	require.Equal(k, status, run(ctx, append(args, "--bootstrap-server", k.addr.String()), &out, &out), "%s", &out)
	return out.String()
}

func (k *fakeKafka) places() (dirs []string) {
	k.with(func() {
		for _, index := range slices.Sorted(maps.Keys(k.replicas)) {
			dirs = append(dirs, k.replicas[index].dir+k.replicas[index].future)
		}
	})
	return dirs
}

func (k *fakeKafka) talk(conn net.Conn) {
	for {
		var size int32
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		r := kbin.Reader{Src: make([]byte, size)}
		if _, err := io.ReadFull(conn, r.Src); err != nil {
			return
		}
		req := kmsg.RequestForKey(r.Int16())
		req.SetVersion(r.Int16())
		out := kbin.AppendInt32(nil, r.Int32())
		r.NullableString()
		kmsg.SkipTags(&r)
		assert.NoError(k, req.ReadFrom(r.Src))
		resp := req.ResponseKind()
		k.with(func() { k.answer(req, resp) })
		if req.Key() != kmsg.ApiVersions.Int16() {
			out = append(out, 0)
		}
		if _, err := conn.Write(kbin.AppendBytes(nil, resp.AppendTo(out))); err != nil {
			return
		}
	}
}

func (k *fakeKafka) answer(req kmsg.Request, resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.ApiVersionsResponse:
		for key, newest := range map[kmsg.Key]int16{
			kmsg.ApiVersions: 4, kmsg.Metadata: 12, kmsg.DescribeLogDirs: 5, kmsg.AlterReplicaLogDirs: 2,
			kmsg.DescribeConfigs: 4, kmsg.IncrementalAlterConfigs: 1, kmsg.ListPartitionReassignments: 0,
		} {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: newest})
		}
	case *kmsg.MetadataResponse:
		resp.ClusterID, resp.ControllerID = new("demo"), 1
		resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "127.0.0.1", Port: int32(k.addr.Port)}}
		if len(req.(*kmsg.MetadataRequest).Topics) > 0 {
			resp.Topics = []kmsg.MetadataResponseTopic{{Topic: new("t")}}
			for index := range k.replicas {
				resp.Topics[0].Partitions = append(resp.Topics[0].Partitions, kmsg.MetadataResponseTopicPartition{Partition: index, Replicas: []int32{3, 1, 2}})
			}
		}
	case *kmsg.ListPartitionReassignmentsResponse:
		if k.reassigning {
			resp.Topics = []kmsg.ListPartitionReassignmentsResponseTopic{{Topic: "t", Partitions: make([]kmsg.ListPartitionReassignmentsResponseTopicPartition, 1)}}
		}
	case *kmsg.DescribeLogDirsResponse:
		k.copySome()
		for path := range k.dirs {
			resp.Dirs = append(resp.Dirs, k.list(path))
		}
	case *kmsg.AlterReplicaLogDirsResponse:
		k.beginMoves(req.(*kmsg.AlterReplicaLogDirsRequest))
	case *kmsg.DescribeConfigsResponse:
		resp.Resources = []kmsg.DescribeConfigsResponseResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}
		own := kmsg.DescribeConfigsResponseResourceConfig{Name: throttleSetting, Value: k.throttle, Source: kmsg.ConfigSourceDynamicBrokerConfig}
		if k.throttle == nil {
			own.Value, own.Source = new("999"), kmsg.ConfigSourceDynamicDefaultBrokerConfig
		}
		resp.Resources[0].Configs = append(resp.Resources[0].Configs, own)
	case *kmsg.IncrementalAlterConfigsResponse:
		resp.Resources = []kmsg.IncrementalAlterConfigsResponseResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}
		if k.refuseSettings {
			resp.Resources[0].ErrorCode = kerr.ClusterAuthorizationFailed.Code
		} else {
			k.throttle = req.(*kmsg.IncrementalAlterConfigsRequest).Resources[0].Configs[0].Value
		}
	}
}

func (k *fakeKafka) copySome() {
	under := 0
	for _, r := range k.replicas {
		if r.future == "" || k.frozen {
			continue
		}
		under++
		r.listings++
		if r.listings >= 2 {
			r.dir, r.future = r.future, ""
		}
	}
	k.most = max(k.most, under)
}

func (k *fakeKafka) list(path string) kmsg.DescribeLogDirsResponseDir {
	if k.dirs[path].offline {
		return kmsg.DescribeLogDirsResponseDir{Dir: path, ErrorCode: kerr.KafkaStorageError.Code, TotalBytes: -1, UsableBytes: -1}
	}
	d := kmsg.DescribeLogDirsResponseDir{Dir: path, TotalBytes: k.capacity, UsableBytes: k.capacity - k.dirs[path].otherFiles, IsCordoned: k.dirs[path].cordoned}
	d.Topics = []kmsg.DescribeLogDirsResponseDirTopic{{Topic: "t"}}
	for index, r := range k.replicas {
		p := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: r.size}
		if r.future == path {
			p.Size, p.IsFuture = r.size/2, true
		} else if r.dir != path {
			continue
		}
		d.UsableBytes -= p.Size
		d.Topics[0].Partitions = append(d.Topics[0].Partitions, p)
	}
	return d
}

func (k *fakeKafka) beginMoves(req *kmsg.AlterReplicaLogDirsRequest) {
	for _, d := range req.Dirs {
		assert.False(k, k.dirs[d.Dir].cordoned, "a move to %s", d.Dir)
		for _, index := range d.Topics[0].Partitions {
			r := k.replicas[index]
			r.future, r.listings = d.Dir, 0
			if r.dir == d.Dir {
				r.future = ""
			}
			k.begun = append(k.begun, orNone(k.throttle))
		}
	}
	k.onMove()
}
