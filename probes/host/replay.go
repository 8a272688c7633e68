package host

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// replayer is the source that answers from an unpacked bundle.
type replayer struct {
	header header
	// answers do not change once the bundle is open.
	answers map[key]*answer

	// tracking is held during a call of Track.
	tracking sync.Mutex
	mu       sync.Mutex
	// missed are the keys that were asked for and have no answer, since the last Track began.
	missed []string
	// outer, if set, is the replayer that this one is nested in. It misses whatever this one does.
	outer *replayer
}

// findBundles returns root if a bundle was unpacked there, or else the directories in it that are one.
func findBundles(root string) (bundles []string) {
	isBundle := func(dir string) bool {
		_, err := os.Lstat(filepath.Join(dir, RecordingName))
		return err == nil
	}
	if isBundle(root) {
		return []string{root}
	}
	entries, _ := os.ReadDir(root) // a directory that cannot be listed holds none
	for _, entry := range entries {
		if dir := filepath.Join(root, entry.Name()); entry.IsDir() && isBundle(dir) {
			bundles = append(bundles, dir)
		}
	}
	return bundles
}

func openBundle(root string) (*Host, error) {
	head, answers, err := readRecording(root)
	if err != nil {
		return nil, err
	}
	h := &Host{Root: root, from: &replayer{header: head, answers: answers}}
	h.System = queriedSystem{h}
	return h, nil
}

// IsBundle reports whether h replays a bundle. It is for the code that takes bundles, not for steps or checks.
func IsBundle(h *Host) bool {
	_, ok := h.source().(*replayer)
	return ok
}

type noAnswerError key

func (e noAnswerError) Error() string { return fmt.Sprintf("the bundle has no answer to %q", key(e)) }

func (noAnswerError) Unwrap() error { return ErrUnavailable }

func (r *replayer) miss(k key) {
	if r.outer != nil {
		r.outer.miss(k)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.missed = append(r.missed, k.String())
}

func replayed[T any](r *replayer, k key) (T, error) {
	var zero, value T
	a := r.answers[k]
	if a == nil || !a.decode(&value) {
		r.miss(k)
		return zero, noAnswerError(k)
	}
	return value, a.Error.err()
}

// isUnpacked reports whether the bundle has p as a file or a directory.
// That outranks its answers, so that a person can add a file.
func isUnpacked(h *Host, p string) bool {
	_, err := os.Lstat(h.resolve(p))
	return err == nil
}

// inferAbsent is for a read that the bundle has no answer to.
// It reports whether the answers about p's ancestors show that nothing was at p.
func (r *replayer) inferAbsent(h *Host, query, p string) bool {
	if r.answers[key{query, p}] != nil || isUnpacked(h, p) {
		return false
	}
	for p = path.Clean("/" + p); p != "/"; p = path.Dir(p) {
		if a := r.answers[key{existsID, p}]; a != nil {
			return string(a.Value) == "false"
		}
		if names, ok := r.listing(path.Dir(p)); ok {
			return !slices.Contains(names, path.Base(p))
		}
	}
	return false
}

// listing returns a directory's entries, if the bundle has them all.
func (r *replayer) listing(dir string) (names []string, ok bool) {
	a := r.answers[key{listID, dir}]
	if a == nil || a.Error != nil {
		return nil, false
	}
	err := json.Unmarshal(a.Value, &names)
	return names, err == nil
}

func (r *replayer) traits() traits {
	return traits{offline: true, filesOnly: r.header.FilesOnly, frozen: true}
}

func (r *replayer) now() time.Time { return r.header.Taken }

func (r *replayer) path(h *Host, p string) string {
	if !isUnpacked(h, p) {
		r.miss(key{openID, p})
	}
	return h.resolve(p)
}

// read needs no mode, which applied when the file was recorded.
func (r *replayer) read(h *Host, p string, _ readMode) ([]byte, error) {
	if r.inferAbsent(h, readID, p) {
		return nil, &fs.PathError{Op: "open", Path: p, Err: syscall.ENOENT}
	}
	if info, err := os.Stat(h.resolve(p)); err == nil && info.Mode().IsRegular() {
		return ReadFile(h.resolve(p), maxFile)
	}
	text, err := replayed[string](r, key{readID, p})
	return []byte(text), err
}

func (r *replayer) stream(h *Host, p string, to io.Writer, _ bool, _ CopyFunc) error {
	data, err := h.Read(p)
	return writeStream(to, data, err)
}

func (r *replayer) exists(h *Host, p string) bool {
	if isUnpacked(h, p) {
		return true
	}
	if r.inferAbsent(h, existsID, p) {
		return false
	}
	exists, _ := replayed[bool](r, key{existsID, p})
	return exists
}

func (r *replayer) link(h *Host, p string) string {
	if r.inferAbsent(h, linkID, p) {
		return ""
	}
	target, _ := replayed[string](r, key{linkID, p})
	return target
}

func (r *replayer) list(h *Host, dir string) ([]string, error) {
	dir = path.Clean(dir)
	if r.inferAbsent(h, listID, dir) {
		return nil, nil
	}
	names, err := replayed[[]string](r, key{listID, dir})
	unpacked, _ := readDirNames(h.resolve(dir)) // most directories are not unpacked
	return sortedSet(append(names, unpacked...)), err
}

func (r *replayer) processes(_ *Host, names []string) []Process {
	all, _ := replayed[[]Process](r, key{Query: processesID})
	return keepNamed(all, names)
}

// users knows only the open files that were wanted when the bundle was taken.
func (r *replayer) users(_ *Host, wanted func(file string) bool) []User {
	users, _ := replayed[[]User](r, key{Query: openFilesID})
	for i := range users {
		users[i].Files = slices.DeleteFunc(users[i].Files, func(file string) bool { return !wanted(file) })
	}
	return slices.DeleteFunc(users, func(u User) bool { return len(u.Files) == 0 })
}
