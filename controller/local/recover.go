package local

import (
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/controller/internal/store"
)

// Create writes a store for [Open] that has the given state, such as that of a plan from package
// recovery. It never overwrites one: the error then wraps fs.ErrExist.
func Create(path string, state *controller.Snapshot) error {
	err := store.Create(path, func() error {
		return store.Replace(filepath.Join(path, store.LocalFile), func(temp string) error {
			return create(temp, state.Offset(), state.Encode())
		})
	})
	return errors.WithMessagef(err, "create a controller in %q", path)
}

// ReadStore returns all the metadata in a store that is not open, without changing it. The error
// wraps fs.ErrNotExist if the directory has none.
func ReadStore(path, clusterID string) (assignment.Update, error) {
	file, machine := filepath.Join(path, store.LocalFile), engine.NewMachine(controller.Config{ClusterID: clusterID})
	if err := store.ReadExisting(file, func() error { return load(file, machine) }); err != nil {
		return assignment.Update{}, errors.WithMessagef(err, "read the stopped controller in %q", path)
	}
	return machine.Snapshot().Full(), nil
}
