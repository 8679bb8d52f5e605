package dirid_test

import (
	"fmt"

	"github.com/logdirs/logdirs/dirid"
)

func ExampleParse() {
	id, err := dirid.Parse("uxrVcxm4nNho-w5vaE35kg")
	fmt.Println(id.UUID(), id.Reserved(), err)
	// Output: bb1ad573-19b8-9cd8-68fb-0e6f684df992 false <nil>
}

func ExampleID_Online() {
	healthy, failed := dirid.ID{1}, dirid.ID{2}
	for _, id := range []dirid.ID{healthy, failed, dirid.Unknown, dirid.Migrating, dirid.Lost} {
		fmt.Println(id.Online([]dirid.ID{healthy}), id.Online(nil))
	}
	// Output:
	// true true
	// false true
	// true true
	// true true
	// false false
}
