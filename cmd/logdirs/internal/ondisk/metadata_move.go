package ondisk

import (
	"cmp"
	"crypto/rand"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	// bootstrapFile has the records with which a controller starts a new cluster.
	bootstrapFile = "bootstrap.checkpoint"
	// heirFile is the coming meta.properties of a directory that takes over a metadata log.
	heirFile = "logdirs.heir"
)

// metadataMove takes the metadata log from a drained directory to the configured one.
//
// The quorum knows a voter by the ID of the directory that holds its log. So a blank
// target takes over the source's ID, and the source, which is empty by then, gets a new one.
//
// Kafka starts neither with an unformatted metadata directory, nor with a metadata
// log in any other of log.dirs. The source's log goes last, so it starts at no step in between.
type metadataMove struct {
	*broker
	from *logDir
	to   string
}

// planMetadataLog decides what becomes of a metadata log in a directory that is drained.
func (p *Plan) planMetadataLog(m *model, from *logDir, drained []string) error {
	b := p.broker
	if !slices.Contains(from.list.Metadata, metadataFolder) {
		return nil
	}
	to := b.Config.MetadataDir()
	stays := metadataFolder + " remains in " + from.Path + ": it is the metadata log"
	switch here := b.samePath(from.Path, to); {
	case here && b.Config.MetadataLogDir != "":
		p.Remarks = append(p.Remarks, stays+", so the broker still needs this disk; to move it, set metadata.log.dir to a new folder and drain again")
		return nil
	case here && !b.Config.Controller:
		p.Remarks = append(p.Remarks, stays+"; once the path is out of log.dirs, the broker fetches the log again from the controllers")
		return nil
	case here:
		return errors.Errorf("%s holds this controller's metadata log: without it the node would lose its vote, or start as an empty cluster and set every replica aside\n"+
			"nothing was moved: in %s, set metadata.log.dir to a new folder outside log.dirs, on a disk that stays, and drain again, which moves the log and the voter's ID there; "+
			"to leave the log where it is, set it to %s", from.Path, b.ConfigPath, from.Path)
	case p.metadata != nil:
		return errors.Errorf("%s and %s both hold a metadata log: move the outdated one out of the log directories", p.metadata.from.Path, from.Path)
	case b.indexOf(drained, to) >= 0:
		return errors.Errorf("the metadata log in %s belongs in %s, which is drained too: set metadata.log.dir to a folder on a disk that stays", from.Path, to)
	}
	p.metadata = &metadataMove{b, from, to}
	if err := p.metadata.check(m); err != nil {
		return errors.Errorf("cannot move the metadata log from %s to %s, so nothing was moved: %v", from.Path, to, err)
	}
	verb := "moved"
	if b.dryRun {
		verb = "would move"
	}
	p.Remarks = append(p.Remarks, verb+" the metadata log from "+from.Path+" to "+to)
	return nil
}

func (mv *metadataMove) source() string { return filepath.Join(mv.from.Path, metadataFolder) }
func (mv *metadataMove) target() string { return filepath.Join(mv.to, metadataFolder) }

// check also takes the log's size out of the space that the model offers to replicas.
func (mv *metadataMove) check(m *model) error {
	items, err := mv.walk(mv.source())
	if err == nil {
		err = mv.checkCopyable(mv.source(), items)
	}
	if err != nil {
		return err
	}
	d := metaprops.Load(mv.FS, mv.to)
	arrived, err := mv.exists(mv.target())
	if err != nil {
		return err
	}
	switch d.State {
	case metaprops.Formatted:
		if _, problems := metaprops.Verify([]metaprops.Dir{mv.from.meta, d}, mv.identity()); len(problems) > 0 {
			return problems[0]
		}
		// A static quorum records no ID.
		voter, isVoter := m.log.voterDir(*cmp.Or(d.Props.NodeID, new(int32(-1))))
		if arrived && (!isVoter || voter == d.Props.DirectoryID) {
			return mv.checkSameLog(items)
		}
		if mv.Config.Controller || isVoter {
			return errors.New("the quorum knows a voter by its directory's ID, and that directory has one of its own: set metadata.log.dir to a new, blank folder outside log.dirs")
		}
	case metaprops.Unformatted:
		if err := mv.checkBlank(d); err != nil {
			return err
		}
		if arrived {
			return mv.checkSameLog(items)
		}
	default:
		return d.Err
	}
	mount := mv.mountPoint(mv.to)
	usage, err := mv.FS.Usage(mount)
	if err != nil {
		return errors.WithStack(err)
	}
	_, space := items.size()
	if reserve := int64(float64(usage.Bytes) * float64(mv.MinFree) / 100); usage.Bytes > 0 && usage.FreeBytes-space < reserve {
		return errors.Errorf("it needs %s, %s is free, and %g%% must stay free: choose another disk, or lower --min-free", plan.Size(space), plan.Size(usage.FreeBytes), mv.MinFree)
	}
	device, err := mv.FS.Device(mount)
	for i := range m.Dirs {
		if m.Dirs[i].Filesystem == device {
			m.Dirs[i].Usage.FreeBytes -= space
		}
	}
	return errors.WithStack(err)
}

func (mv *metadataMove) checkBlank(d metaprops.Dir) error {
	if mv.serves(mv.to) {
		return errors.New("it is in log.dirs, and not formatted: set metadata.log.dir to a new folder outside log.dirs")
	}
	if why, _ := mv.missingMount(d, mv.siblings(mv.to)); why != "" {
		return errors.New("its volume is not mounted: " + why)
	}
	list, err := layout.List(mv.layoutOf(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	folders := list.Foreign
	for _, r := range list.Copies {
		folders = append(folders, r.Name)
	}
	if i := slices.IndexFunc(folders, func(name string) bool { return name != stagingFolder && name != "lost+found" }); i >= 0 {
		return errors.Errorf("it holds %s: choose a blank folder", folders[i])
	}
	return nil
}

// checkSameLog makes sure that a log in the target is the copy that an interrupted run made.
func (mv *metadataMove) checkSameLog(items tree) error {
	if mv.leansOn(mv.target(), mv.source()) {
		return errors.Errorf("%s is a link to it, not a copy: remove the link", mv.target())
	}
	for _, it := range items {
		if !it.info.Mode().IsRegular() {
			continue
		}
		err := mv.compareFiles(filepath.Join(mv.source(), it.path), filepath.Join(mv.target(), it.path))
		if errors.Is(err, errDiffers) || errors.Is(err, fs.ErrNotExist) {
			return errors.Errorf("%s is there already, and its %s differs: move the outdated log out of its directory", mv.target(), it.path)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (mv *metadataMove) run() error {
	if err := disk.MkdirAll(mv.FS, mv.to); err != nil {
		return err
	}
	if err := mv.openToBroker(mv.to, mv.from.Path); err != nil {
		return err
	}
	if !slices.ContainsFunc(mv.dirs, func(d *logDir) bool { return mv.samePath(d.Path, mv.to) }) {
		held, err := mv.lock(mv.to)
		if err != nil {
			return err
		}
		defer held.release()
	}
	if err := mv.copyLog(); err != nil {
		return err
	}
	switch d := metaprops.Load(mv.FS, mv.to); d.State {
	case metaprops.Formatted:
	case metaprops.Unformatted:
		if err := mv.handDownID(); err != nil {
			return err
		}
	default:
		return d.Err
	}
	// The last run may have died between a rename and its sync.
	if err := mv.syncDirs(mv.to); err != nil {
		return err
	}
	if err := mv.discardSources(mv.from, []Move{{Name: metadataFolder, from: mv.from}}); err != nil {
		return err
	}
	if err := disk.RemoveAll(mv.FS, filepath.Join(mv.from.Path, stagingFolder)); err != nil {
		return err
	}
	return mv.syncDirs(mv.from.Path)
}

func (mv *metadataMove) copyLog() error {
	staging := filepath.Join(mv.to, stagingFolder)
	arrived, err := mv.exists(mv.target())
	if err == nil && !arrived {
		// A target without an ID gives the copy no homes, which only replicas have.
		err = mv.stage(mv.from, &logDir{}, staging, []Move{{Name: metadataFolder, from: mv.from}}, true)
		if err == nil {
			err = errors.WithStack(mv.FS.Rename(filepath.Join(staging, metadataFolder), mv.target()))
		}
		if err == nil {
			err = mv.syncDirs(mv.to, staging)
		}
	}
	if err := cmp.Or(err, disk.RemoveAll(mv.FS, staging)); err != nil {
		return err
	}
	data, err := disk.ReadFile(mv.FS, filepath.Join(mv.from.Path, bootstrapFile), layout.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return mv.syncDirs(mv.to)
	} else if err != nil {
		return err
	}
	return mv.writeLike(filepath.Join(mv.to, bootstrapFile), filepath.Join(mv.from.Path, bootstrapFile), data)
}

// writeLike writes a file with the owner and mode of another. The bootstrap file may hold credentials.
func (t Tool) writeLike(path, like string, data []byte) error {
	info, err := t.FS.Stat(like)
	if err == nil {
		err = disk.WriteFile(t.FS, path, data)
	}
	if err == nil {
		err = t.FS.SetAttributes(path, info)
	}
	return errors.WithStack(err)
}

// handDownID gives the target the source's identity. At no step do both have the ID, or is it written nowhere.
func (mv *metadataMove) handDownID() error {
	heir, props := filepath.Join(mv.to, heirFile), mv.from.meta.Props
	data, err := disk.ReadFile(mv.FS, heir, metaprops.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		data = props.Marshal()
		err = mv.writeLike(heir, filepath.Join(mv.from.Path, metaprops.FileName), data)
	}
	if err != nil {
		return err
	}
	inherited, err := metaprops.Parse(data)
	if err != nil {
		return errors.WithMessage(err, heir)
	}
	if inherited.DirectoryID == props.DirectoryID {
		props.DirectoryID, err = dirid.New(rand.Reader, props.DirectoryID)
		if err == nil {
			err = disk.WriteFile(mv.FS, filepath.Join(mv.from.Path, metaprops.FileName), props.Marshal())
		}
		if err != nil {
			return err
		}
	}
	return errors.WithStack(mv.FS.Rename(heir, filepath.Join(mv.to, metaprops.FileName)))
}
