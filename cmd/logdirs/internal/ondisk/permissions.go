package ondisk

import (
	"encoding/binary"
	"io/fs"
	"slices"
)

// permissions are a file's mode and owners.
type permissions struct {
	mode     fs.FileMode
	uid, gid int
}

// permitter is a filesystem that gives a file's permissions faster than all of its attributes.
type permitter interface {
	permissions(name string) (permissions, error)
}

func permissionsOf(fsys FS, name string) (permissions, error) {
	if p, ok := fsys.(permitter); ok {
		return p.permissions(name)
	}
	info, err := fsys.Stat(name)
	if err != nil {
		return permissions{}, err
	}
	a := attributesOf(info)
	return permissions{info.Mode().Perm(), a.uid, a.gid}, nil
}

// acl is a POSIX access list, or nil for a file that has only its mode.
type acl []aclEntry

// aclEntry is laid out as in Linux's attribute system.posix_acl_access.
type aclEntry struct {
	Kind, Rights uint16
	ID           uint32
}

// These kinds of entry say what a mode does not. The mode's group bits limit all three.
const (
	namedUser   = 0x02
	owningGroup = 0x04
	namedGroup  = 0x08
)

func parseACL(attribute []byte) acl {
	const headerSize, entrySize = 4, 8
	if len(attribute) <= headerSize {
		return nil
	}
	list := make(acl, (len(attribute)-headerSize)/entrySize)
	_, _ = binary.Decode(attribute[headerSize:], binary.LittleEndian, list) // The list is cut to fit.
	return list
}

// aclKeeper is a filesystem whose files may have access lists.
type aclKeeper interface {
	acl(name string) acl
}

func aclOf(fsys FS, name string) acl {
	if k, ok := fsys.(aclKeeper); ok {
		return k.acl(name)
	}
	return nil
}

// writer returns the first user or group, by kind, that the list names and lets write.
func (list acl) writer(kind uint16) (id int, found bool) {
	for _, e := range list {
		if e.Kind == kind && fs.FileMode(e.Rights)&toWrite == toWrite {
			return int(e.ID), true
		}
	}
	return 0, false
}

// grant reports whether a file with this list gives some rights to a user who does not own it.
func (list acl) grant(p permissions, u brokerUser, need fs.FileMode) bool {
	mask, inGroup := p.mode>>3&0o7, false
	if list == nil || mask == 0 { // Linux ignores a list whose mask is empty.
		list = acl{{Kind: owningGroup, Rights: 0o7}}
	}
	for _, e := range list { // Users come before groups.
		enough := fs.FileMode(e.Rights)&mask&need == need
		switch {
		case e.Kind == namedUser && int(e.ID) == u.uid:
			return enough
		case e.Kind == owningGroup && slices.Contains(u.groups, p.gid), e.Kind == namedGroup && slices.Contains(u.groups, int(e.ID)):
			if enough {
				return true
			}
			inGroup = true
		}
	}
	return !inGroup && p.mode&need == need
}
