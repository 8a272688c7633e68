package step

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"okenode/probes/host"
	"okenode/probes/result"
)

// ownDirs hold the files that are wholly okenode's.
var ownDirs = []string{
	UnitDir, "/etc/systemd/networkd.conf.d", "/etc/sysctl.d", "/etc/apt/sources.list.d", "/etc/yum.repos.d",
	"/etc/crio", "/etc/oke",
}

func hasHeader(content []byte) bool { return strings.HasPrefix(string(content), Header) }

// Undo adds the changes that put each file back as okenode found it. One that somebody has edited
// since is left alone, and gets a note.
func (p *Plan) Undo(h *host.Host) error {
	ledger, err := readLedger(h)
	if err != nil {
		return err
	}
	addUnrecordedOwnFiles(h, ledger)
	p.noteUnrecordedBackups(h, ledger)
	for _, name := range slices.Sorted(maps.Keys(ledger)) {
		if len(ledger[name]) == 0 {
			continue
		}
		if err := p.undoFile(h, name, ledger[name]); err != nil {
			return err
		}
	}
	return nil
}

// addUnrecordedOwnFiles finds okenode's files by their header, in case the ledger has been deleted.
func addUnrecordedOwnFiles(h *host.Host, ledger map[string][]entry) {
	for _, dir := range ownDirs {
		for _, name := range h.RegularFilesUnder(dir) {
			content, _ := h.Read(name)
			if _, recorded := ledger[name]; !recorded && hasHeader(content) {
				ledger[name] = []entry{{Before: digest(content), After: digest(content)}}
			}
		}
	}
}

// noteUnrecordedBackups points out the files that okenode once replaced, and cannot safely restore without a ledger.
func (p *Plan) noteUnrecordedBackups(h *host.Host, ledger map[string][]entry) {
	for _, backup := range h.RegularFilesUnder(BackupDir) {
		name := strings.TrimPrefix(backup, BackupDir)
		if _, recorded := ledger[name]; recorded {
			continue
		}
		differs := h.Exists(name) && h.Text(name) != h.Text(backup)
		if differs && !host.Under(name, host.ConfigDir) {
			p.Note("%s is left as it is, as there is no record of how okenode left it; it was once %s", name, backup)
		}
	}
}

func (p *Plan) undoFile(h *host.Host, name string, entries []entry) error {
	first, last := entries[0], entries[len(entries)-1]
	now, err := stateOf(h, name, isLink(last.After) || isLink(first.Before))
	if err != nil {
		return err
	}
	was := findOriginal(h, name, first.Before)
	if now == was.state {
		return nil
	}
	if was.isLost() {
		p.Note("%s is left as it is, as its backup under %s is gone", name, BackupDir)
		return nil
	}
	if editedByOthers(h, name, entries, now) {
		p.noteEdited(name, was)
		return nil
	}
	if isLink(now) || isLink(was.state) {
		p.Changes = append(p.Changes, Change{
			Change: result.Change{Summary: "undo the link " + name, Risk: result.Safe, Path: name},
			Apply:  func(_ context.Context, m *Machine) error { return m.undoLink(name, was) },
		})
		return nil
	}

	f := File{Path: name, Content: was.content, Why: "as it was before okenode", Secret: h.OwnerOnly(name)}
	knownOnlyByHeader := last.Before == last.After
	change, err := f.change(h, func(m *Machine) error {
		if knownOnlyByHeader { // It may be somebody's copy of one of ours.
			if err := m.backUp(name); err != nil {
				return err
			}
		}
		return m.restore(f)
	})
	if change != nil {
		p.Changes = append(p.Changes, *change)
	}
	return err
}

func (p *Plan) noteEdited(name string, was original) {
	if was.backup == "" {
		p.Note("%s has been edited since okenode wrote it, and is left as it is; there was no such file before", name)
		return
	}
	p.Note("%s has been edited since okenode changed it, and is left as it is; what it was before is in %s",
		name, was.backup)
}

func (m *Machine) undoLink(name string, was original) error {
	if target, wasLink := strings.CutPrefix(was.state, linkMark); wasLink {
		return errors.Join(renameio.Symlink(target, m.LinkPath(name)), m.SyncDirOf(name))
	}
	if err := m.Remove(name); err != nil { // Write would follow the link
		return err
	}
	return errors.Join(m.Write(File{Path: name, Content: was.content}), m.SyncDirOf(name))
}

// restore is Write that also removes a drop-in directory that is left empty.
func (m *Machine) restore(f File) error {
	err := m.Write(f)
	if dir := path.Dir(f.Path); strings.HasSuffix(dir, ".service.d") {
		_ = syscall.Rmdir(m.LinkPath(dir)) // it stays if it has other drop-ins, or is a link
	}
	return err
}

// original is a file as it was before okenode first changed it. The zero value means that there was none.
type original struct {
	// state is in the form of the ledger's entries.
	state string
	// backup is the path that content comes from, or "".
	content, backup string
}

// isLost reports whether it was a regular file of which there is no backup.
func (o original) isLost() bool {
	wasRegularFile := o.state != "" && !isLink(o.state)
	return wasRegularFile && o.backup == ""
}

// findOriginal is given the state in the file's first ledger entry.
func findOriginal(h *host.Host, name, before string) original {
	if before == "" || isLink(before) {
		return original{state: before}
	}
	now, _ := h.Read(name)
	first, _ := h.Read(firstBackup(name))
	later, _ := h.Read(laterBackup(name, before))
	if digest(later) == before && !hasHeader(later) {
		return original{state: before, content: string(later), backup: laterBackup(name, before)}
	}
	isBackedUp := digest(first) == before || digest(later) == before
	isOursAndUnchanged := digest(now) == before && hasHeader(now)
	if !isBackedUp && !isOursAndUnchanged {
		return original{state: before}
	}
	if len(first) == 0 || hasHeader(first) { // it was okenode's already when the ledger began
		return original{}
	}
	return original{state: digest(first), content: string(first), backup: firstBackup(name)}
}

// editedByOthers reports whether undoing okenode's changes would also undo someone else's.
func editedByOthers(h *host.Host, name string, entries []entry, now string) bool {
	// Any earlier state counts, as a change may have been recorded and not made.
	isKnown := func(state string, changes []entry) bool {
		wasWritten := slices.ContainsFunc(changes, func(e entry) bool { return e.After == state })
		return wasWritten || state == entries[0].Before
	}
	if !isKnown(now, entries) {
		return true
	}
	for i, e := range entries {
		if !isKnown(e.Before, entries[:i]) {
			// Someone edited it between two of our changes. That edit survives unless we replaced the whole file.
			whollyOurs := isLink(now) || strings.HasPrefix(h.Text(name)+"\n", Header)
			return !whollyOurs
		}
	}
	return false
}

// ForgetUndone removes the ledger if all of it has been undone, so that later edits count as the user's own file.
func (m *Machine) ForgetUndone() error {
	var remaining Plan
	if err := remaining.Undo(m.Host); err != nil || len(remaining.Changes) > 0 {
		return err
	}
	return m.Remove(LedgerPath)
}
