package memdisk

import (
	"slices"
	"strings"
)

// maxFew is the most entries that a folder holds without a map.
const maxFew = 8

// folder is what a node has only if it is one.
type folder struct {
	parent   *node   // nil for the root and once removed
	linkedBy *change // what put it in parent, while that is unsynced

	few  []entry
	many map[string]*node // takes over from few
}

type entry struct {
	name string
	node *node
}

func (f *folder) empty() bool { return len(f.few)+len(f.many) == 0 }

func (f *folder) get(name string) *node {
	for _, e := range f.few {
		if e.name == name {
			return e.node
		}
	}
	return f.many[name]
}

// set keeps name, which therefore should not be part of a longer string.
func (f *folder) set(name string, n *node) {
	f.unset(name)
	if f.many == nil && len(f.few) < maxFew {
		f.few = append(f.few, entry{name, n})
		return
	}
	if f.many == nil {
		f.many = map[string]*node{}
		for _, e := range f.few {
			f.many[e.name] = e.node
		}
		f.few = nil
	}
	f.many[name] = n
}

func (f *folder) unset(name string) {
	f.few = slices.DeleteFunc(f.few, func(e entry) bool { return e.name == name })
	delete(f.many, name)
}

// list returns a copy of the entries, in order of name.
func (f *folder) list() []entry {
	all := append(make([]entry, 0, len(f.few)+len(f.many)), f.few...)
	for name, n := range f.many {
		all = append(all, entry{name, n})
	}
	slices.SortFunc(all, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return all
}
