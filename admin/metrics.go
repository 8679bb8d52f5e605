package admin

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
)

// Kafka's metrics have the names that Prometheus's JMX exporter usually gives them.
const (
	logManager      = "kafka_log_logmanager_"
	replicaManager  = "kafka_server_replicamanager_"
	kafkaController = "kafka_controller_kafkacontroller_"
	dirLabel        = "logdirectory"
)

// metric is one value that is read off a T. It is a counter if its name ends in _total.
type metric[T any] struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(T) float64
}

func define[T any, V int | int64 | float64](name, help string, value func(T) V, labels ...string) metric[T] {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return metric[T]{prometheus.NewDesc(name, help, labels, nil), kind, func(from T) float64 { return float64(value(from)) }}
}

type metrics[T any] []metric[T]

func (all metrics[T]) describe(out chan<- *prometheus.Desc) {
	for _, m := range all {
		out <- m.desc
	}
}

func (all metrics[T]) collect(out chan<- prometheus.Metric, from T, labels ...string) {
	for _, m := range all {
		out <- prometheus.MustNewConstMetric(m.desc, m.kind, m.value(from), labels...)
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

type (
	dirStatus  = logdirs.DirStatus
	nodeStatus = logdirs.Status
)

// diskMetrics are those of a directory that need only its probes.
var diskMetrics = metrics[dirStatus]{
	define(logManager+"logdirectoryoffline", "Whether the directory has stalled or failed.", func(d dirStatus) int { return oneIf(d.State.Offline()) }, dirLabel),
	define("logdirs_dir_slow", "Whether the disk is far slower than it usually is.", func(d dirStatus) int { return oneIf(d.Slow) }, dirLabel),
	define("logdirs_dir_hand_overs_total", "Spells in which the disk was slow.", func(d dirStatus) int64 { return d.HandOvers }, dirLabel),
	define("logdirs_dir_probe_seconds", "The usual time of a probe's synced write.", func(d dirStatus) float64 { return d.Latency.Seconds() }, dirLabel),
	define("logdirs_dir_errors_total", "Operations that have failed there.", func(d dirStatus) int64 { return d.Errors }, dirLabel),
	define("logdirs_dir_size_bytes", "The size of the filesystem, as last seen.", func(d dirStatus) int64 { return d.Usage.Bytes }, dirLabel),
	define("logdirs_dir_free_bytes", "The space that is left, as last seen.", func(d dirStatus) int64 { return d.Usage.FreeBytes }, dirLabel),
	define("logdirs_dir_inodes", "The filesystem's inodes, or 0 if it has no fixed number.", func(d dirStatus) int64 { return d.Usage.Inodes }, dirLabel),
	define("logdirs_dir_free_inodes", "The inodes that are left, as last seen.", func(d dirStatus) int64 { return d.Usage.FreeInodes }, dirLabel),
}

var (
	dirState    = prometheus.NewDesc("logdirs_dir_state", "1 for the state that the directory is in.", []string{dirLabel, "state"}, nil)
	offlineDirs = prometheus.NewDesc(logManager+"offlinelogdirectorycount", "Directories that have stalled or failed.", nil, nil)
)

var nodeDirMetrics = metrics[dirStatus]{
	define(logManager+"logdirectorycordoned", "Whether the directory takes no new replicas.", func(d dirStatus) int { return oneIf(d.Cordoned) }, dirLabel),
	define("logdirs_dir_replicas", "The copies in the directory.", func(d dirStatus) int { return d.Replicas }, dirLabel),
	define("logdirs_dir_strays", "Copies that were set aside, and wait for an operator.", func(d dirStatus) int { return d.Strays }, dirLabel),
	define("logdirs_dir_held_folders", "Folders of ended replicas that the host has not let go of.", func(d dirStatus) int { return d.Held }, dirLabel),
	define("logdirs_dir_pending_bytes", "Bytes that wait to be written.", func(d dirStatus) int64 { return d.PendingBytes }, dirLabel),
	define("logdirs_dir_watchdog_deadline_timestamp_seconds", "When the node stops if it still leads from the offline directory, or 0.", func(d dirStatus) int64 {
		return max(d.Deadline.Unix(), 0)
	}, dirLabel),
}

var nodeMetrics = metrics[nodeStatus]{
	define("logdirs_node_up", "Whether the node has not stopped.", func(s nodeStatus) int { return oneIf(s.Err == nil) }),
	define("logdirs_node_running", "Whether the node is registered and unfenced.", func(s nodeStatus) int { return oneIf(s.Phase == heartbeat.Running) }),
	define("logdirs_node_moving_replicas", "Replicas on their way to another directory.", func(s nodeStatus) int { return s.Counts.Moving }),
	define("logdirs_node_leaderless_replicas", "Replicas whose partition has no leader.", func(s nodeStatus) int { return s.Counts.Leaderless }),
	define(logManager+"cordonedlogdirectorycount", "Directories that take no new replicas.", func(s nodeStatus) (n int) {
		for _, d := range s.Dirs {
			n += oneIf(d.Cordoned)
		}
		return n
	}),
	define(replicaManager+"partitioncount", "The node's replicas.", func(s nodeStatus) int { return s.Counts.Total }),
	define(replicaManager+"offlinereplicacount", "Replicas that are not open.", func(s nodeStatus) int { return s.Counts.Offline }),
	define(replicaManager+"leadercount", "Partitions that the node leads.", func(s nodeStatus) int { return s.Counts.Leaders }),
	define(replicaManager+"underreplicatedpartitions", "Partitions that it leads whose ISR lacks a replica.", func(s nodeStatus) int { return s.Counts.UnderReplicated }),
	define(replicaManager+"atminisrpartitioncount", "Partitions that it leads whose ISR is at min.insync.replicas.", func(s nodeStatus) int { return s.Counts.AtMinISR }),
	define(replicaManager+"underminisrpartitioncount", "Partitions that it leads whose ISR is below min.insync.replicas.", func(s nodeStatus) int { return s.Counts.UnderMinISR }),
	define("kafka_server_assignmentsmanager_queuedreplicatodirassignments", "Assignments that the metadata does not show yet.", func(s nodeStatus) int { return s.QueuedAssignments }),
	define("logdirs_node_controller_silence_seconds", "The time since the controller last answered.", func(s nodeStatus) float64 {
		return time.Since(s.ControllerAnswered).Seconds()
	}),
}

// Member is a member of a controller quorum. A *quorum.Member is one.
type Member interface {
	Active() bool
	Stats() controller.Stats
	Done() <-chan struct{}
}

type member struct {
	controller.Stats
	up, active bool
}

var memberMetrics = metrics[member]{
	define("logdirs_controller_up", "Whether the member has not stopped.", func(m member) int { return oneIf(m.up) }),
	define("logdirs_controller_halted", "Whether a broker has shown that the controller lacks part of its history.", func(m member) int { return oneIf(m.Halted) }),
	define("logdirs_controller_under_min_isr_partitions", "Partitions with a leader whose ISR is below min.insync.replicas.", func(m member) int { return m.UnderMinISR }),
	define(kafkaController+"activecontrollercount", "Whether the member is the active controller.", func(m member) int { return oneIf(m.active) }),
	define(kafkaController+"lastappliedrecordoffset", "The offset of the last record that the member has applied.", func(m member) int64 { return m.Offset }),
	define(kafkaController+"activebrokercount", "Brokers that are registered and unfenced.", func(m member) int { return m.ActiveBrokers }),
	define(kafkaController+"fencedbrokercount", "Brokers that are fenced.", func(m member) int { return m.FencedBrokers }),
	define(kafkaController+"globaltopiccount", "The cluster's topics.", func(m member) int { return m.Topics }),
	define(kafkaController+"globalpartitioncount", "The cluster's partitions.", func(m member) int { return m.Partitions }),
	define(kafkaController+"offlinepartitionscount", "Partitions with no leader.", func(m member) int { return m.Leaderless }),
}

type collector struct {
	describe func(chan<- *prometheus.Desc)
	collect  func(chan<- prometheus.Metric)
}

func (c *collector) Describe(out chan<- *prometheus.Desc) { c.describe(out) }
func (c *collector) Collect(out chan<- prometheus.Metric) { c.collect(out) }

// NewCollector returns a node's metrics, which its handler serves too. A scrape touches no disk and
// copies no replica. For several nodes in one registry, use [prometheus.WrapRegistererWith].
func NewCollector(n *logdirs.Node) prometheus.Collector {
	created := time.Now()
	return &collector{func(out chan<- *prometheus.Desc) {
		describeDisks(out)
		nodeDirMetrics.describe(out)
		nodeMetrics.describe(out)
	}, func(out chan<- prometheus.Metric) {
		s := n.Summary()
		s.ControllerAnswered = cmp.Or(s.ControllerAnswered, created)
		collectDisks(out, s.Dirs)
		for _, d := range s.Dirs {
			nodeDirMetrics.collect(out, d, labelOf(d))
		}
		nodeMetrics.collect(out, s)
	}}
}

// NewDiskCollector returns those of a node's metrics that describe its disks, for directories that
// something else looks after. Each scrape calls dirs.
func NewDiskCollector(dirs func() []logdirs.DirStatus) prometheus.Collector {
	return &collector{describeDisks, func(out chan<- prometheus.Metric) { collectDisks(out, dirs()) }}
}

// NewMemberCollector returns the metrics of a quorum's member.
func NewMemberCollector(m Member) prometheus.Collector {
	return &collector{memberMetrics.describe, func(out chan<- prometheus.Metric) {
		now := member{Stats: m.Stats()}
		select {
		case <-m.Done():
		default:
			now.up, now.active = true, m.Active()
		}
		memberMetrics.collect(out, now)
	}}
}

// MetricsHandler serves one of this package's collectors, for a program with no registry of its own.
func MetricsHandler(c prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 16, ErrorHandling: promhttp.ContinueOnError})
}

func describeDisks(out chan<- *prometheus.Desc) {
	diskMetrics.describe(out)
	out <- dirState
	out <- offlineDirs
}

func collectDisks(out chan<- prometheus.Metric, dirs []dirStatus) {
	offline := 0
	for _, d := range dirs {
		offline += oneIf(d.State.Offline())
		diskMetrics.collect(out, d, labelOf(d))
		for state := range failure.Failed + 1 {
			out <- prometheus.MustNewConstMetric(dirState, prometheus.GaugeValue, float64(oneIf(d.State == state)), labelOf(d), state.String())
		}
	}
	out <- prometheus.MustNewConstMetric(offlineDirs, prometheus.GaugeValue, float64(offline))
}

// labelOf returns the path as a label, which has to be UTF-8.
func labelOf(d dirStatus) string { return strings.ToValidUTF8(d.Path, "\uFFFD") }
