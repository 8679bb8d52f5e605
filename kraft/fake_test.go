package kraft_test

import (
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/kraft"
)

func connect(t testing.TB, cfg kraft.Config) *kraft.Client {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	client, err := kraft.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

// fake is a controller that follows a script, for what real Kafka cannot be
// made to do on cue. It answers the search for a leader itself.
type fake struct {
	// epoch is the one that it claims to lead, or 0 for a standby.
	epoch func() int32
	// serve fills in the response to any other request.
	serve func(kmsg.Request, kmsg.Response)
	// missing is a request that it does not know.
	missing kmsg.Key
	// describe, if set, adds its features to an ApiVersions response.
	describe func(*kmsg.ApiVersionsResponse)
	// process, if set, numbers its restarts. It hangs up on a connection from before the last.
	process func() int
}

func leads(epoch int32) func() int32 { return func() int32 { return epoch } }

func (f fake) start(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { l.Close(); running.Wait() })
	running.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			running.Go(func() { defer conn.Close(); f.talk(t, conn) })
		}
	})
	return l.Addr().String()
}

func (f fake) talk(t *testing.T, conn net.Conn) {
	if f.process == nil {
		f.process = func() int { return 0 }
	}
	for process := f.process(); ; {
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
		assert.NoError(t, req.ReadFrom(r.Src))
		resp := req.ResponseKind()
		if f.process() == process {
			f.answer(req, resp)
		}
		if f.process() != process {
			return
		}
		if req.Key() != kmsg.ApiVersions.Int16() {
			out = append(out, 0)
		}
		if _, err := conn.Write(kbin.AppendBytes(nil, resp.AppendTo(out))); err != nil {
			return
		}
	}
}

func (f fake) answer(req kmsg.Request, resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.ApiVersionsResponse:
		// The versions of Kafka 4.0.
		for key, newest := range map[kmsg.Key]int16{
			kmsg.ApiVersions: 4, kmsg.Fetch: 17, kmsg.FetchSnapshot: 1, kmsg.BrokerRegistration: 4,
			kmsg.BrokerHeartbeat: 1, kmsg.AssignReplicasToDirs: 0, kmsg.AlterPartition: 3, kmsg.CreateTopics: 7, kmsg.CreatePartitions: 3,
		} {
			if key != f.missing {
				resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: newest})
			}
		}
		if f.describe != nil {
			f.describe(resp)
		}
		return
	case *kmsg.FetchResponse:
		log := kmsg.NewFetchResponseTopicPartition()
		asked, epoch := fetched(req), f.epoch()
		log.CurrentLeader.LeaderEpoch = epoch
		if epoch == 0 {
			log.ErrorCode = 6
		} else if asked.CurrentLeaderEpoch != epoch {
			log.ErrorCode = 74
		}
		resp.Topics = []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{log}}}
		if log.ErrorCode != 0 || asked.FetchOffset > 1<<60 {
			return
		}
	}
	f.serve(req, resp)
}

// isLookup tells the fetch that looks a mark up from those that follow the log.
func isLookup(req kmsg.Request) bool { return fetched(req).PartitionMaxBytes < 1<<20 }

func fetched(req kmsg.Request) kmsg.FetchRequestTopicPartition {
	return req.(*kmsg.FetchRequest).Topics[0].Partitions[0]
}
