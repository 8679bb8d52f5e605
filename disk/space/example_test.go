package space_test

import (
	"context"
	"fmt"
	"time"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space"
)

func ExampleWatermarks() {
	var marks space.Watermarks
	full := false
	for _, freeMiB := range []int64{80, 40, 80, 120} {
		full = marks.Full(disk.Usage{Bytes: 1 << 30, FreeBytes: freeMiB << 20}, full)
		fmt.Println(freeMiB, "MiB free, full:", full)
	}
	// Output:
	// 80 MiB free, full: false
	// 40 MiB free, full: true
	// 80 MiB free, full: true
	// 120 MiB free, full: false
}

func ExampleBudget() {
	ctx := context.Background()
	budget := space.NewBudget(1000, time.Millisecond)

	grant, err := budget.Acquire(ctx, 800)
	fmt.Println(budget.Pending(), err)
	_, err = budget.Acquire(ctx, 300)
	fmt.Println(err)

	grant.Release() // once the write is on the disk
	fmt.Println(budget.Pending())
	// Output:
	// 800 <nil>
	// no room for 300 bytes in the write budget after 1ms: the disk is not keeping up
	// 0
}
