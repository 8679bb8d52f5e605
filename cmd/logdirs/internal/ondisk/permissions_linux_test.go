package ondisk

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/metaprops"
)

// setACL gives a file of root's one more entry, under a mask. Its group and all others may read it.
func setACL(t *testing.T, name string, entry aclEntry, mask uint16) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	list := acl{{Kind: 0x01, Rights: 7}, {Kind: owningGroup, Rights: 5}, entry, {Kind: 0x10, Rights: mask}, {Kind: 0x20, Rights: 5}}
	slices.SortFunc(list, func(a, b aclEntry) int { return int(a.Kind) - int(b.Kind) })
	attribute, err := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, list)
	require.NoError(t, err)
	require.NoError(t, os.Chown(name, 0, 0))
	err = unix.Setxattr(name, "system.posix_acl_access", attribute, 0)
	if errors.Is(err, unix.ENOTSUP) {
		t.Skip("the filesystem has no ACLs")
	}
	require.NoError(t, err)
}

func TestVerifyHonoursACLs(t *testing.T) {
	for name, c := range map[string]struct {
		entry aclEntry
		mask  uint16
		ok    bool
	}{
		"the user may write":  {aclEntry{namedUser, 6, 1234}, 6, true},
		"its group may write": {aclEntry{namedGroup, 6, 4321}, 6, true},
		"the mask forbids it": {aclEntry{namedUser, 6, 1234}, 4, false},
		"the user may read":   {aclEntry{namedUser, 4, 1234}, 6, false},
		"another user may":    {aclEntry{namedUser, 6, 99}, 6, false},
		"another group may":   {aclEntry{namedGroup, 6, 99}, 6, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			putFiles(t, dir, map[string][]byte{"meta.properties": []byte(meta(sourceID)), "t-0/partition.metadata": []byte(topicFile), "t-0/0.log": nil})
			setACL(t, dir+"/t-0/0.log", c.entry, c.mask)
			for _, name := range []string{"", "/meta.properties", "/t-0", "/t-0/partition.metadata"} {
				require.NoError(t, os.Chown(dir+name, 1234, 4321))
			}
			report, err := Watched(Tool{FS: Host{}}, []string{dir}, func(tool Tool) (Report, error) { return tool.Verify([]string{dir}), nil })
			require.NoError(t, err)
			require.Equal(t, c.ok, report.OK, report.Problems)
		})
	}
}

func TestFormatLeavesItsFilesToWhomAnACLNames(t *testing.T) {
	for _, entry := range []aclEntry{{namedUser, 7, 1234}, {namedGroup, 7, 4321}} {
		dir := t.TempDir()
		setACL(t, dir, entry, 7)
		tool := Tool{FS: Host{}, Config: &metaprops.ServerConfig{NodeID: new(int32(1)), LogDirs: []string{dir}}}
		_, err := tool.Format("demo", true)
		require.NoError(t, err)
		require.FileExists(t, dir+"/.lock")
		require.False(t, brokerUser{1234, []int{4321}}.denied(Host{}, dir+"/.lock", toWrite), entry)
	}
}
