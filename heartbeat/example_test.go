package heartbeat_test

import (
	"fmt"
	"time"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// A broker registers, is unfenced, and reports a failed disk, all without
// waiting for a heartbeat interval.
func Example() {
	good, bad := dirid.ID{1}, dirid.ID{2}
	self := heartbeat.Registration{BrokerID: 1, ClusterID: "demo", Incarnation: dirid.ID{9}, Dirs: []dirid.ID{good, bad}}
	life, now := heartbeat.New(self, heartbeat.DefaultInterval), time.Now()

	// talk plays a controller that grants every request.
	record := heartbeat.Recorded{Epoch: 7, Incarnation: self.Incarnation, Fenced: true, Dirs: self.Dirs}
	talk := func() {
		for call, ok := life.Poll(now); ok; call, ok = life.Poll(now) {
			if call.Registration != nil {
				fmt.Println("register", len(call.Registration.Dirs), "directories")
				life.Registered(now, call, record.Epoch, nil)
			} else {
				fmt.Println("heartbeat with", len(call.Heartbeat.OfflineDirs), "offline")
				record.Fenced = call.Heartbeat.WantFence
				life.Answered(now, call, heartbeat.Response{CaughtUp: true, Fenced: record.Fenced}, nil)
			}
			life.Observe(record.Epoch, record)
		}
	}

	talk()
	fmt.Println(life.Phase())
	life.Offline(bad)
	talk()
	fmt.Println("reported:", life.Reported(bad))
	// Output:
	// register 2 directories
	// heartbeat with 0 offline
	// running
	// heartbeat with 1 offline
	// reported: true
}
