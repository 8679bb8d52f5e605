package layout_test

import (
	"fmt"
	"os"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

func ExampleKafka() {
	path, _ := os.MkdirTemp("", "logs")
	defer os.RemoveAll(path)
	dir := layout.Dir{FS: disk.OS{}, Path: path, ID: dirid.ID{1}}
	var kafka layout.Kafka

	r, err := kafka.Create(dir, layout.Copy{Topic: "orders", Index: 3, TopicID: dirid.ID{7}})
	fmt.Println(r.Name, r.State, err)
	r, err = kafka.Mark(dir, r, layout.Deleted)
	fmt.Println(r.State, err)
	fmt.Println(kafka.Purge(dir, r))
	fmt.Println(kafka.Scan(dir))
	// Output:
	// orders-3 current <nil>
	// deleted <nil>
	// <nil>
	// [] <nil>
}
