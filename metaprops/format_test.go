package metaprops

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

var options = FormatOptions{Paths: []string{"/m/a", "/m/b"}, ClusterID: "demo", NodeID: 1}

func with(t *testing.T, files map[string]string) crashtest.Machine {
	m := crashtest.NewMachine("/m")
	crashtest.Put(t, m, files)
	return m
}

func loadBoth(fsys disk.FS) []Dir { return []Dir{Load(fsys, "/m/a"), Load(fsys, "/m/b")} }

func TestVerifyJudgesTheSecondDirectory(t *testing.T) {
	other := edit("q1w2", "z1w2")
	for content, want := range map[string]struct {
		err   error
		fatal bool
	}{
		other: {}, "version=0\nbroker.id=1\ncluster.id=demo": {},
		clean: {ErrDuplicateID, true},
		edit("q1w2e3r4t5y6u7i8o9p0aA", dirid.Migrating.String()): {ErrReservedID, true},
		other + "cluster.id=":          {ErrForeignCluster, true},
		other + "node.id=2":            {ErrForeignNode, true},
		"broker.id=1\n":                {ErrIncomplete, false},
		strings.Repeat("#", MaxSize+1): {disk.ErrTooLarge, false},
	} {
		who, problems := Verify(loadBoth(with(t, map[string]string{"/m/a/" + FileName: clean, "/m/b/" + FileName: content})), Identity{})
		require.Equal(t, Identity{new("demo"), new(int32(1))}, who)
		if want.err == nil {
			require.Empty(t, problems)
			continue
		}
		require.Len(t, problems, 1)
		require.ErrorIs(t, problems[0], want.err)
		require.Equal(t, Problem{"/m/b", want.fatal, problems[0].Err}, problems[0])
	}
}

func TestFormatFinishesAfterAnyInterruption(t *testing.T) {
	crashtest.Sweep(t, with(t, nil), func(m crashtest.Machine) error { _, err := Format(m, options); return err },
		func(t *testing.T, m crashtest.Machine, fault crashtest.Fault, _ error) {
			left, again := loadBoth(m), options
			again.IgnoreFormatted = fault == crashtest.Error || left[0].State == Formatted && left[1].State == Formatted
			dirs, err := Format(m, again)
			require.NoError(t, err)
			m.PowerCut()
			require.Equal(t, dirs, loadBoth(m))
			_, problems := Verify(dirs, Identity{})
			require.Empty(t, problems)
			for i, d := range left {
				require.True(t, d.State == Unformatted || d.Props.DirectoryID == dirs[i].Props.DirectoryID)
			}
		})
}

func TestFormatBesideAFormattedDirectoryNeverChangesIt(t *testing.T) {
	base, opts := with(t, map[string]string{"/m/a/" + FileName: clean}), options
	opts.IgnoreFormatted = true
	crashtest.Sweep(t, base, func(m crashtest.Machine) error { _, err := Format(m, opts); return err },
		func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
			require.Equal(t, clean, crashtest.Files(t, m, "/m/a")[FileName])
		})
}

func TestFormatRefusesWithoutWriting(t *testing.T) {
	for want, files := range map[error]map[string]string{
		ErrFormatted:      {"/m/b/" + FileName: clean},
		ErrForeignCluster: {"/m/b/" + FileName: edit("demo", "other")},
		ErrHoldsData:      {"/m/b/t-0/0.log": "records"},
	} {
		m, opts := with(t, files), options
		opts.IgnoreFormatted = want != ErrFormatted //nolint:errorlint // The sentinel itself.
		_, err := Format(m, opts)
		require.ErrorIs(t, err, want)
		require.Len(t, crashtest.Files(t, m, "/m"), 1)
	}
}

func TestFormatRefusesNestedPaths(t *testing.T) {
	m, opts := with(t, nil), options
	opts.Paths = []string{"/m/a/disk-2", "/m/ab", "/m/a/"}
	_, err := Format(m, opts)
	require.ErrorContains(t, err, "/m/a/disk-2 lies inside /m/a/")
	require.Empty(t, crashtest.Files(t, m, "/m"))
	opts.MetadataOnly = "/m/a/"
	_, err = Format(m, opts)
	require.NoError(t, err)
}

func TestOneBadDirectoryDoesNotHoldUpFormat(t *testing.T) {
	for state, path := range map[State]string{Damaged: "/m/a/" + FileName, Unreadable: "/m/a"} {
		m, opts := with(t, map[string]string{path: "", "/m/b/lost+found/f": ""}), options
		dirs, err := Format(m, opts)
		require.ErrorContains(t, err, "/m/a: "+state.String())
		require.Equal(t, []State{state, Formatted}, []State{dirs[0].State, dirs[1].State})
		opts.IgnoreFormatted = true
		_, err = Format(m, opts)
		require.NoError(t, err)
		require.Equal(t, state, Load(m, "/m/a").State)
	}
}

func TestAddIDKeepsTheRestThroughAnyInterruption(t *testing.T) {
	base := with(t, map[string]string{"/m/a/" + FileName: "broker.id=3\ncluster.id=\nnote=mine\n"})
	old, id := Load(base, "/m/a"), dirid.ID{1}
	crashtest.Sweep(t, base, func(m crashtest.Machine) error { _, err := AddID(m, old, id); return err },
		func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
			_, err := AddID(m, old, id)
			require.NoError(t, err)
			_, err = AddID(m, old, dirid.ID{2})
			require.ErrorIs(t, err, fs.ErrExist)
			m.PowerCut()
			require.Equal(t, "#\nbroker.id=3\ncluster.id=\ndirectory.id="+id.String()+"\nnote=mine\nversion=0\n", crashtest.Files(t, m, "/m/a")[FileName])
		})
}
