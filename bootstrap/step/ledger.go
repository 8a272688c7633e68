package step

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"okenode/probes/host"
)

// LedgerPath has a line for each file and link that okenode has changed, written before the change.
const LedgerPath = host.StateDir + "/written.jsonl"

// linkMark precedes the target in the state of a symbolic link.
const linkMark = "-> "

// entry is one line of the ledger. Before and After are a content's SHA-256, a link's target after
// linkMark, or empty for nothing.
type entry struct {
	host.Versioned
	Path    string `json:"path"`
	Before  string `json:"before,omitempty"`
	After   string `json:"after,omitempty"`
	Lasting bool   `json:"lasting,omitempty"`
}

func (e entry) valid() bool { return e.Versioned == host.V1 && filepath.IsAbs(e.Path) }

func digest(content []byte) string {
	if len(content) == 0 {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

func isLink(state string) bool { return strings.HasPrefix(state, linkMark) }

// stateOf describes what is at path. A link counts as its target's content, unless asLink is set.
func stateOf(h *host.Host, path string, asLink bool) (string, error) {
	if target := h.Link(path); target != "" && asLink {
		return linkMark + target, nil
	}
	content, err := h.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return digest(content), err
}

// recordChange backs a file up, and enters its coming change in the ledger.
func (m *Machine) recordChange(path, after string, lasting bool) error {
	// Linking and removing act on a link itself, and writing on its target.
	actsOnLink := isLink(after) || after == ""
	before, err := stateOf(m.Host, path, actsOnLink)
	if err == nil {
		err = m.backUp(path)
	}
	if err != nil {
		return fmt.Errorf("cannot back up %s: %w", path, err)
	}
	return m.appendToLedger(entry{Versioned: host.V1, Path: path, Before: before, After: after, Lasting: lasting})
}

func (m *Machine) appendToLedger(e entry) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	name, isNew := m.Path(LedgerPath), !m.Exists(LedgerPath)
	if err := makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	ledger, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	// The line break comes first, to end a line that a power cut has left incomplete.
	_, writeErr := ledger.WriteString("\n" + string(line))
	if err := errors.Join(writeErr, ledger.Sync(), ledger.Close()); err != nil {
		return err
	}
	if isNew {
		return syncDir(filepath.Dir(name))
	}
	return nil
}

// backUp keeps the first version under the file's own path, and later ones under their hash.
func (m *Machine) backUp(path string) error {
	old, err := m.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || len(old) == 0 {
		return err
	}
	backup := firstBackup(path)
	if first, err := m.Read(backup); err == nil && digest(first) != digest(old) {
		backup = laterBackup(path, digest(old))
	}
	return m.Write(File{Path: backup, Content: string(old), Secret: true})
}

func firstBackup(path string) string { return BackupDir + path }

func laterBackup(path, sum string) string { return fmt.Sprintf("%s.%.8s", firstBackup(path), sum) }

// readLedger returns the entries by path. A lasting change clears the path's history, as it is never undone.
func readLedger(h *host.Host) (map[string][]entry, error) {
	data, err := h.Read(LedgerPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ledger := map[string][]entry{}
	for line := range strings.Lines(string(data)) {
		var e entry
		err := json.Unmarshal([]byte(line), &e)
		if e.Version > host.V1.Version {
			return nil, fmt.Errorf("%s has format version %d; install the newer okenode that wrote it",
				LedgerPath, e.Version)
		}
		// The change of an incomplete line never began. That of a damaged one still has its backup.
		if err != nil || !e.valid() {
			continue
		}
		if e.Lasting {
			ledger[e.Path] = nil
		} else {
			ledger[e.Path] = append(ledger[e.Path], e)
		}
	}
	return ledger, nil
}
