package failure_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
)

// One replica's I/O error shuts its whole directory.
func Example() {
	var gate failure.Gate
	orders, payments := gate.Open(), gate.Open()

	fmt.Println(orders.Do(failure.Write, func() error { return nil }))
	fmt.Println(orders.Do(failure.Write, func() error { return syscall.EIO }))

	err := payments.Do(failure.Read, func() error { panic("never admitted") })
	fmt.Println(errors.Is(err, failure.ErrOffline))
	// Output:
	// <nil>
	// log directory is offline (KAFKA_STORAGE_ERROR): input/output error
	// true
}

// A failure is told to the gate alone. The monitor tells the session, the watchdog and
// the disks that replicas are reconciled with.
func ExampleMonitor() {
	now, id := time.Now(), dirid.ID{1}
	monitor := failure.NewMonitor(1, []string{"/disk1"})
	monitor.Join(heartbeat.New(heartbeat.Registration{BrokerID: 1}, 0))
	var gate failure.Gate
	monitor.Serve(assignment.Dir{ID: id, Path: "/disk1"}, &gate)

	gate.Report(syscall.EIO)
	fmt.Println(len(monitor.Poll(now)), "changed,", len(monitor.Disks().Usable), "usable")
	fmt.Println("hand over within", monitor.Watchdog.Deadline(id).Sub(now))
	// Output:
	// 1 changed, 0 usable
	// hand over within 30s
}

func ExampleClassify() {
	fmt.Println(failure.Classify(io.EOF) == failure.Harmless)
	fmt.Println(failure.Classify(&fs.PathError{Op: "write", Err: syscall.ENOSPC}) == failure.NoSpace)
	fmt.Println(failure.Classify(&fs.PathError{Op: "write", Err: syscall.EROFS}) == failure.Fatal)
	// Output:
	// true
	// true
	// true
}

// A ticker sees a stuck operation from outside.
func ExampleGate_Tick() {
	var gate failure.Gate
	op, _ := gate.Open().Begin(failure.Write)

	for range 11 { // once a second
		if gate.Tick() >= 10 {
			gate.Degrade(failure.Stalled, errors.New("stuck for 10s"))
		}
	}

	// The write lands after all, too late to be acknowledged.
	fmt.Println(op.End(nil))
	// Output: log directory is offline (KAFKA_STORAGE_ERROR): stuck for 10s
}

func ExampleGuardMapped() {
	var gate failure.Gate
	index := []byte{42} // a mapped file in a real broker
	err := gate.Open().Do(failure.Read, func() error {
		return failure.GuardMapped(func() error {
			fmt.Println(index[0])
			return nil
		})
	})
	fmt.Println(err)
	// Output:
	// 42
	// <nil>
}

func ExampleWatchdog() {
	dir, failedAt := dirid.ID{1}, time.Now()
	var watchdog failure.Watchdog
	watchdog.Arm(dir, failedAt)

	stillLeading := func(dirid.ID) bool { return true }
	for _, after := range []time.Duration{29 * time.Second, 30 * time.Second} {
		fmt.Println(after, "must stop:", watchdog.Check(failedAt.Add(after), stillLeading) != nil)
	}
	// Output:
	// 29s must stop: false
	// 30s must stop: true
}
