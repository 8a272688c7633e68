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
var ownDirs = []string{UnitDir, "/etc/systemd/networkd.conf.d", "/etc/sysctl.d", "/etc/apt/sources.list.d", "/etc/yum.repos.d", "/etc/crio", "/etc/oke"}

// Undo adds the changes that put each file back as okenode found it. One that somebody has edited
// since is left, and gets a note.
func (p *Plan) Undo(h *host.Host) error {
	ledger, err := readLedger(h)
	if err != nil {
		return err
	}
	p.addUnrecorded(h, ledger)
	for _, name := range slices.Sorted(maps.Keys(ledger)) {
		if len(ledger[name]) == 0 {
			continue
		}
		if err := p.undo(h, name, ledger[name]); err != nil {
			return err
		}
	}
	return nil
}

// addUnrecorded is for what was written before there was a ledger, or before it was deleted.
func (p *Plan) addUnrecorded(h *host.Host, ledger map[string][]entry) {
	for _, name := range filesUnder(h, ownDirs...) {
		content, _ := h.Read(name)
		if _, known := ledger[name]; !known && strings.HasPrefix(string(content), Header) {
			ledger[name] = []entry{{Before: digest(content), After: digest(content)}}
		}
	}
	for _, backup := range filesUnder(h, BackupDir) {
		name := strings.TrimPrefix(backup, BackupDir)
		_, known := ledger[name]
		if !known && h.Exists(name) && h.Text(name) != h.Text(backup) && !host.Under(name, host.ConfigDir) {
			p.Note("%s is left as it is, as there is no record of how okenode left it; it was once %s", name, backup)
		}
	}
}

func filesUnder(h *host.Host, dirs ...string) (names []string) {
	for _, dir := range dirs {
		found := h.RegularFilesUnder(dir)
		names = append(names, found...)
	}
	return names
}

func (p *Plan) undo(h *host.Host, name string, history []entry) error {
	last := history[len(history)-1]
	now, err := stateOf(h, name, isLink(last.After) || isLink(history[0].Before))
	if err != nil {
		return err
	}
	was, content, backup := original(h, name, history[0].Before)
	switch {
	case now == was:
	case was != "" && backup == "" && !strings.HasPrefix(was, linkMark):
		p.Note("%s is left as it is, as its backup under %s is gone", name, BackupDir)
	case edited(h, name, history, now) && backup == "":
		p.Note("%s has been edited since okenode wrote it, and is left as it is; there was no such file before", name)
	case edited(h, name, history, now):
		p.Note("%s has been edited since okenode changed it, and is left as it is; what it was before is in %s", name, backup)
	case isLink(now) || isLink(was):
		p.Add(result.Safe, "undo the link "+name, func(_ context.Context, m *Machine) error {
			if target, wasLink := strings.CutPrefix(was, linkMark); wasLink {
				return errors.Join(renameio.Symlink(target, m.LinkPath(name)), m.SyncDirOf(name))
			}
			if err := m.Remove(name); err != nil { // Write would follow the link
				return err
			}
			return errors.Join(m.Write(File{Path: name, Content: content}), m.SyncDirOf(name))
		})
	default:
		secret := h.OwnerOnly(name)
		f := File{Path: name, Content: content, Why: "as it was before okenode", Secret: secret}
		change, err := f.change(h, func(m *Machine) error {
			if last.Before == last.After { // Known only by its header, it may be somebody's copy of ours.
				if err := m.backUp(name); err != nil {
					return err
				}
			}
			err := m.Write(f)
			if strings.HasSuffix(path.Dir(name), ".service.d") {
				_ = syscall.Rmdir(m.LinkPath(path.Dir(name))) // it stays if it has other drop-ins, or is a link
			}
			return err
		})
		if change != nil {
			p.Changes = append(p.Changes, *change)
		}
		return err
	}
	return nil
}

// original returns the state and content of a file before okenode first changed it, and the backup that has it.
func original(h *host.Host, name, before string) (state, content, backup string) {
	if before == "" || strings.HasPrefix(before, linkMark) {
		return before, "", ""
	}
	now, _ := h.Read(name)
	first, _ := h.Read(BackupDir + name)
	later, _ := h.Read(laterBackup(name, before))
	ours := func(data []byte) bool { return strings.HasPrefix(string(data), Header) }
	switch {
	case digest(later) == before && !ours(later):
		return before, string(later), laterBackup(name, before)
	case digest(first) != before && digest(later) != before && (digest(now) != before || !ours(now)):
		return before, "", ""
	case len(first) == 0 || ours(first): // it was okenode's already when the ledger began
		return "", "", ""
	}
	return digest(first), string(first), BackupDir + name
}

// edited also sees an edit between two of okenode's, unless the file is wholly okenode's and the edit was undone.
func edited(h *host.Host, name string, history []entry, now string) bool {
	left := func(entries []entry, state string) bool {
		return slices.ContainsFunc(entries, func(e entry) bool { return e.After == state })
	}
	if now != history[0].Before && !left(history, now) { // a change may have been entered and not made
		return true
	}
	for i, e := range history {
		if e.Before != history[0].Before && !left(history[:i], e.Before) {
			return !strings.HasPrefix(now, linkMark) && !strings.HasPrefix(h.Text(name)+"\n", Header)
		}
	}
	return false
}

// ForgetUndone starts the ledger anew if all of it has been undone, so that later edits count as the user's own file.
func (m *Machine) ForgetUndone() error {
	var left Plan
	if err := left.Undo(m.Host); err != nil || len(left.Changes) > 0 {
		return err
	}
	return m.Remove(LedgerPath)
}
