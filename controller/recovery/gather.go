package recovery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
)

// planner holds all the evidence, by broker, topic and partition.
type planner struct {
	*Plan
	opts Options

	brokers map[int32]*broker
	// doubtful lists the brokers that may hold copies which no survey shows.
	doubtful []*broker
	stores   []*source
	origin   dirid.ID

	topics     map[dirid.ID]*topic
	partitions map[assignment.Key]*evidence
	// nameless has the names of the topics that have a folder with no legible topic ID.
	nameless map[string]bool

	// sawAll says that every directory was read whole, while no node ran.
	sawAll        bool
	highestOffset int64
	highestEpoch  int32
}

// broker is one that some source knows of.
type broker struct {
	id int32
	// read has the directories whose folders are known. It is nil without a survey.
	read map[dirid.ID]*source
	// partial says that it has a directory which was not read, and is not gone. unread lists
	// those that its journal names.
	partial bool
	unread  []dirid.ID
	gone    bool
}

// unseenDir returns the directory to record for a copy that the broker may have, if no state says
// where. It is never Unknown, under which the node would make an empty copy that could be elected.
func (b *broker) unseenDir() dirid.ID {
	if len(b.unread) == 1 {
		return b.unread[0]
	}
	return dirid.Migrating
}

// evidence is all that is known of one partition, each list in order of precedence.
type evidence struct {
	states []told[assignment.Partition]
	copies []told[folder]
}

func gather(surveys []Survey, opts Options) (*planner, error) {
	if len(surveys) == 0 {
		return nil, errors.New("no broker was surveyed")
	}
	pl := &planner{
		Plan: &Plan{ClusterID: surveys[0].ClusterID}, opts: opts, brokers: map[int32]*broker{},
		topics: map[dirid.ID]*topic{}, partitions: map[assignment.Key]*evidence{}, nameless: map[string]bool{},
	}
	dirs, err := pl.addSurveys(surveys)
	if err != nil {
		return nil, err
	}
	tips, err := findBranches(dirs, opts.Prefer)
	if err != nil {
		return nil, err
	}
	if len(tips) > 0 {
		pl.origin = tips[0].mark.Origin
	}
	for _, d := range dirs {
		pl.noteDirectory(d)
	}
	slices.SortStableFunc(dirs, byPrecedence)
	for _, d := range dirs {
		pl.addMetadata(d, d.Journal.Topics, d.Journal.Partitions)
		pl.addFolders(d)
	}
	for _, tip := range tips {
		for _, id := range tip.Journal.Brokers {
			pl.broker(id)
		}
	}
	if err := pl.addStores(tips); err != nil {
		return nil, err
	}
	if err := pl.findMissing(dirs); err != nil {
		return nil, err
	}
	pl.sawAll = len(pl.Missing)+len(pl.doubtful)+len(opts.GoneDirs) == 0 &&
		!slices.ContainsFunc(dirs, func(d *source) bool { return d.InUse || d.JournalFlaw != "" || !d.hasHistory() })
	return pl, nil
}

func (pl *planner) broker(id int32) *broker {
	if pl.brokers[id] == nil {
		pl.brokers[id] = &broker{id: id, gone: slices.Contains(pl.opts.GoneBrokers, id)}
	}
	return pl.brokers[id]
}

func (pl *planner) partition(key assignment.Key) *evidence {
	if pl.partitions[key] == nil {
		pl.partitions[key] = &evidence{}
	}
	return pl.partitions[key]
}

// addSurveys checks the surveys against each other, and returns their directories.
func (pl *planner) addSurveys(surveys []Survey) (dirs []*source, err error) {
	owners := map[dirid.ID]int32{}
	for _, s := range slices.SortedFunc(slices.Values(surveys), func(a, b Survey) int { return cmp.Compare(a.Broker, b.Broker) }) {
		b := pl.broker(s.Broker)
		switch {
		case s.ClusterID != pl.ClusterID:
			return nil, errors.Errorf("broker %d belongs to cluster %q, and broker %d to %q", s.Broker, s.ClusterID, surveys[0].Broker, pl.ClusterID)
		case b.read != nil:
			return nil, errors.Errorf("broker %d has two surveys: take one of all its directories", b.id)
		case b.gone:
			return nil, errors.Errorf("broker %d is said to be gone, and has a survey", b.id)
		}
		b.read, pl.Surveyed = map[dirid.ID]*source{}, append(pl.Surveyed, b.id)
		for i := range s.dirs {
			d := &source{directory: &s.dirs[i], broker: b, mark: s.dirs[i].Journal.Mark, passes: map[*source]bool{}}
			d.history = assignment.History{Origin: d.mark.Origin, Terms: d.Journal.Terms}
			gone := slices.Contains(pl.opts.GoneDirs, d.ID)
			switch owner, taken := owners[d.ID]; {
			case taken && !d.ID.Reserved():
				return nil, errors.Errorf("brokers %d and %d both have directory %s", owner, b.id, d.ID)
			case d.Unreadable != "":
				b.partial = b.partial || !gone
			case gone:
				return nil, errors.Errorf("directory %s is said to be gone, and is %s of broker %d", d.ID, d.Path, b.id)
			default:
				b.read[d.ID] = d
			}
			owners[d.ID], dirs = b.id, append(dirs, d)
		}
	}
	return dirs, nil
}

func (pl *planner) noteDirectory(d *source) {
	note := func(format string, args ...any) {
		pl.notef("Broker %d, %s: "+format, append([]any{d.broker.id, d.Path}, args...)...)
	}
	switch {
	case d.Unreadable != "":
		note("it cannot be read (%s). If it is gone for good, leave it out of the survey.", d.Unreadable)
	case d.JournalFlaw != "":
		note("its journal may lack entries (%s), so every copy of its partitions is compared.", d.JournalFlaw)
	case !d.hasHistory() && len(d.Folders) > 0:
		note("it has no journal, so only its folders tell anything. They do not say which other brokers there are.")
	}
	switch {
	case d.hasHistory() && d.mark.Origin != pl.origin:
		note("it last ran under an unrelated controller. Its node will not start until you remove logdirs.metadata from it.")
	case d.branch > 0:
		note("it has acted on a history that parted from the preferred one.")
	}
	if d.Unsynced {
		note("records were acknowledged before they were synced. Any that every copy lost in a power cut cannot be known.")
	}
	count := map[layout.State]int{}
	for _, f := range d.Folders {
		count[f.State]++
		if f.State == layout.Current && f.TopicID.Reserved() {
			note("%s has no legible topic ID, and will be set aside. To keep it, run logdirs repair topic-id and survey again.", f.Name)
		}
	}
	if n := count[layout.Stray]; n > 0 {
		note("copies that were set aside earlier (%d) are not used, and stay as they are.", n)
	}
	if n := count[layout.Future]; n > 0 {
		note("the targets of unfinished moves (%d) are not used.", n)
	}
}

func (pl *planner) addMetadata(s *source, topics []assignment.Topic, partitions []assignment.Partition) {
	pl.highestOffset = max(pl.highestOffset, s.mark.Offset)
	for i := range topics {
		t := pl.topic(topics[i].ID)
		t.accounts = append(t.accounts, told[assignment.Topic]{s, &topics[i]})
	}
	for i := range partitions {
		p := &partitions[i]
		e := pl.partition(p.Key)
		e.states = append(e.states, told[assignment.Partition]{s, p})
		pl.highestEpoch = max(pl.highestEpoch, p.LeaderEpoch, p.PartitionEpoch)
		for _, id := range p.Replicas {
			pl.broker(id)
		}
	}
}

func (pl *planner) addFolders(d *source) {
	for i := range d.Folders {
		f := &d.Folders[i]
		pl.highestEpoch = max(pl.highestEpoch, f.LastEpoch)
		switch {
		case f.State != layout.Current:
		case f.TopicID.Reserved():
			pl.nameless[f.Topic] = true
		default:
			e, t := pl.partition(f.Key), pl.topic(f.TopicID)
			e.copies = append(e.copies, told[folder]{d, f})
			if t.holder == nil {
				t.holder, t.Name = d, f.Topic
			}
		}
	}
}

func (pl *planner) addStores(tips []*source) error {
	for _, u := range slices.SortedStableFunc(slices.Values(pl.opts.Stores), func(a, b assignment.Update) int { return cmp.Compare(b.Offset, a.Offset) }) {
		if u.ClusterID != pl.ClusterID {
			return errors.Errorf("a store belongs to cluster %q, and the brokers to %q", u.ClusterID, pl.ClusterID)
		}
		s := &source{history: u.History, mark: u.History.Mark(u.Offset), passes: map[*source]bool{}}
		pl.origin, pl.highestOffset = cmp.Or(pl.origin, s.mark.Origin), max(pl.highestOffset, u.Offset)
		if s.hasHistory() && s.mark.Origin != pl.origin {
			pl.notef("The store at offset %d has an unrelated history, as a blank controller would, and is not used.", u.Offset)
			continue
		}
		if len(tips) > 0 && !s.contains(tips[0]) {
			pl.notef("The store at offset %d lacks some of what the brokers have acted on. It is used only where they know nothing newer.", u.Offset)
		}
		pl.stores = append(pl.stores, s)
		pl.addMetadata(s, u.Topics, u.Partitions)
		for _, b := range u.Brokers {
			pl.broker(b.ID)
		}
	}
	return nil
}

// findMissing names the brokers and directories that were known and have not been read.
func (pl *planner) findMissing(dirs []*source) error {
	for _, id := range pl.opts.GoneBrokers {
		if pl.brokers[id] == nil {
			return errors.Errorf("broker %d is said to be gone, and no source knows of it", id)
		}
	}
	for _, id := range pl.opts.GoneDirs {
		if !pl.mentions(dirs, id) {
			pl.notef("Directory %s is said to be gone, and no source knows of it. Check the ID.", id)
		}
	}
	asked := map[*broker]bool{}
	for _, d := range dirs {
		if b := d.broker; !asked[b] && d.hasHistory() {
			asked[b] = true // This is its newest journal.
			for _, id := range d.Journal.Dirs {
				if b.read[id] == nil && !slices.Contains(pl.opts.GoneDirs, id) {
					b.partial, b.unread = true, append(b.unread, id)
					pl.notef("Broker %d: its directory %s was not read. A topic that only it holds is unknown, and will be set aside if it returns.", b.id, id)
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(pl.brokers)) {
		b := pl.brokers[id]
		if b.read == nil {
			pl.Missing = append(pl.Missing, id)
			pl.notef("Broker %d was not surveyed. A topic that only it holds is unknown, and will be set aside if it returns.", id)
		}
		if b.partial || b.read == nil && !b.gone {
			pl.doubtful = append(pl.doubtful, b)
		}
	}
	return nil
}

// mentions reports whether any source knows of a directory.
func (pl *planner) mentions(dirs []*source, id dirid.ID) bool {
	for _, e := range pl.partitions {
		for _, s := range e.states {
			if slices.ContainsFunc(s.what.Dirs, func(recorded dirid.ID) bool { return at(recorded, id) }) {
				return true
			}
		}
	}
	return slices.ContainsFunc(dirs, func(d *source) bool { return d.ID == id || slices.Contains(d.Journal.Dirs, id) })
}
