package guard_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/disk/space/guard"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	g, err := guard.New(ctx, guard.Config{
		Sources:    map[string]guard.Source{"data": guard.Path(disk.OS{}, os.TempDir())},
		Watermarks: space.Watermarks{FullBytes: 1 << 62}, // more than any disk has
		Rules:      guard.Rules{Refuse: []string{"POST,PUT /logs/**"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := g.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, method := range []string{"PUT", "GET", "DELETE"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(method, "/logs/1", nil))
		fmt.Println(method, w.Code)
	}
	// Output:
	// PUT 503
	// GET 200
	// DELETE 200
}
