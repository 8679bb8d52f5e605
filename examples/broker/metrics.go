package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/failure"
)

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// writeMetrics writes gauges in Prometheus's text format. The first three are
// Kafka's, as kafka_<group>_<type>_<name> in lower case.
func writeMetrics(w io.Writer, s logdirs.Status) {
	gauge := func(name string, value int) { fmt.Fprintf(w, "# TYPE %s gauge\n%[1]s %d\n", name, value) }
	perDir := func(name string, value func(logdirs.DirStatus) int64) {
		fmt.Fprintf(w, "# TYPE %s gauge\n", name)
		for _, d := range s.Dirs {
			fmt.Fprintf(w, "%s{logdirectory=\"%s\"} %d\n", name, labelEscapes.Replace(d.Path), value(d))
		}
	}
	one := map[bool]int64{true: 1}
	offline := 0
	perDir("kafka_log_logmanager_logdirectoryoffline", func(d logdirs.DirStatus) int64 {
		offline += int(one[d.State.Offline()])
		return one[d.State.Offline()]
	})
	gauge("kafka_log_logmanager_offlinelogdirectorycount", offline)
	gauge("kafka_server_assignmentsmanager_queuedreplicatodirassignments", s.QueuedAssignments)

	for _, state := range []failure.State{failure.Online, failure.Full, failure.Stalled, failure.Failed} {
		perDir("logdirs_directory_"+state.String(), func(d logdirs.DirStatus) int64 { return one[d.State == state] })
	}
	perDir("logdirs_directory_replicas", func(d logdirs.DirStatus) int64 { return int64(d.Replicas) })
	perDir("logdirs_directory_size_bytes", func(d logdirs.DirStatus) int64 { return d.Usage.Bytes })
	perDir("logdirs_directory_free_bytes", func(d logdirs.DirStatus) int64 { return d.Usage.FreeBytes })
}
