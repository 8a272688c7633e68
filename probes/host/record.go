package host

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// maxInline is the largest kernel attribute that is stored in RecordingName, and not as a file.
	maxInline = 64 << 10
	// maxStream is the largest log buffer that a kernel can be built with.
	maxStream = 32 << 20
)

// recorder is the source that passes each question on to a machine, once, and keeps the answer.
type recorder struct {
	header  header
	machine *Host
	// trim, if set, returns the part of a file that may be recorded.
	trim func(name string, data []byte) []byte

	mu      sync.Mutex
	entries map[key]*entry
	size    int
	// tooLarge are the answers that were dropped to stay under maxRecorded.
	tooLarge []string
}

// entry is an answer that is being recorded. Its fields may be read once done is closed.
type entry struct {
	answer
	// content is that of a file that was read. If file is set, it is stored under that name in place of Value.
	content []byte
	file    string
	done    chan struct{}
}

// Record returns h as a machine that keeps what it is asked. Each question reaches h once and the
// clock stands still, so that a replay sees the very same machine.
func Record(h *Host) *Host { return RecordTrimmed(h, nil) }

// RecordTrimmed is Record for a machine whose files hold only what trim leaves of them.
func RecordTrimmed(h *Host, trim func(name string, data []byte) []byte) *Host {
	r := &recorder{
		header:  header{Versioned: Versioned{recordingVersion}, Taken: time.Now().UTC(), FilesOnly: h.FilesOnly()},
		machine: h,
		entries: map[key]*entry{},
	}
	recording := &Host{Root: h.Root, from: r}
	recording.System = queriedSystem{recording}
	recording.Uptime() // it must be from the same instant as the clock
	r.trim = trim
	return recording
}

// Recording returns the files of a bundle by name, secrets and all, and says what they lack.
// It waits for no answer. h must come from Record.
func (h *Host) Recording() (files map[string][]byte, gaps []string) {
	r := h.from.(*recorder)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range sortedSet(r.tooLarge) {
		gaps = append(gaps, fmt.Sprintf("left out, to stay under %d MiB: %s", maxRecorded>>20, name))
	}
	files = map[string][]byte{}
	var answers []answer
	for _, k := range slices.SortedFunc(maps.Keys(r.entries), key.compare) {
		switch e := r.entries[k]; {
		case !e.isDone():
			gaps = append(gaps, "the machine has not answered: "+k.String())
		case e.file != "":
			files[e.file] = e.content
		default:
			answers = append(answers, e.answer)
		}
	}
	files[RecordingName] = encodeRecording(r.header, answers)
	return files, gaps
}

func sortedSet(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }

func (e *entry) isDone() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// once has the first caller fill the entry for k. Later callers wait for that.
func (r *recorder) once(k key, fill func(*entry)) *entry {
	r.mu.Lock()
	e, asked := r.entries[k]
	if !asked {
		e = &entry{answer: answer{key: k}, done: make(chan struct{})}
		r.entries[k] = e
	}
	r.mu.Unlock()
	if asked {
		<-e.done
		return e
	}
	defer close(e.done)
	fill(e)

	r.mu.Lock()
	defer r.mu.Unlock()
	size := len(k.String()) + max(len(e.Value), len(e.content))
	if r.size+size > maxRecorded {
		delete(r.entries, k)
		r.tooLarge = append(r.tooLarge, k.String())
		return e
	}
	r.size += size
	return e
}

// recorded returns the answer as a replay will: decoded from its JSON.
func recorded[T any](r *recorder, k key, find func(*Host) (T, error)) (T, error) {
	e := r.once(k, func(e *entry) {
		value, err := find(r.machine)
		e.Value, _ = json.Marshal(value) // our answers hold nothing that cannot be marshalled
		e.Error = failureOf(err)
	})
	var zero, value T
	if !e.decode(&value) {
		return zero, noAnswerError(k)
	}
	return value, e.Error.err()
}

func (r *recorder) traits() traits {
	return traits{offline: r.machine.Offline(), filesOnly: r.header.FilesOnly, frozen: true}
}

func (r *recorder) now() time.Time { return r.header.Taken }

func (r *recorder) path(h *Host, p string) string { return h.resolve(p) }

func (r *recorder) read(h *Host, p string, how readMode) ([]byte, error) {
	return r.content(h, p, func() ([]byte, error) { return r.machine.source().read(r.machine, p, how) })
}

func (r *recorder) stream(h *Host, p string, to io.Writer, _ bool, copyFile CopyFunc) error {
	data, err := r.content(h, p, func() ([]byte, error) {
		var all streamBuffer
		err := copyFile(r.machine, &all, false)
		return all, err
	})
	return writeStream(to, data, err)
}

// writeStream passes on what was read before an error too.
func writeStream(to io.Writer, data []byte, readErr error) error {
	_, writeErr := to.Write(data)
	return cmp.Or(readErr, writeErr)
}

type streamBuffer []byte

func (b *streamBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > maxStream {
		return 0, fmt.Errorf("it is larger than a bundle's limit of %d MiB", maxStream>>20)
	}
	*b = append(*b, data...)
	return len(data), nil
}

func (r *recorder) content(h *Host, p string, read func() ([]byte, error)) ([]byte, error) {
	e := r.once(key{readID, p}, func(e *entry) {
		data, err := read()
		if err != nil {
			e.Error = failureOf(err)
			return
		}
		if r.trim != nil {
			data = r.trim(p, data)
		}
		e.content = data
		if isStoredInline(p, data) {
			e.Value, _ = json.Marshal(string(data)) // a string can always be marshalled
		} else {
			e.file = strings.TrimPrefix(path.Clean("/"+p), "/")
		}
	})
	if e.Error.missing() {
		h.Exists(p)
	}
	return slices.Clone(e.content), e.Error.err()
}

// isStoredInline is true of the kernel's thousand attributes, which as files would need its links and names
// with colons, and of files at the top, where the bundle has its own.
func isStoredInline(p string, data []byte) bool {
	if path.Dir(p) == "/" {
		return true
	}
	isAttribute := Under(p, "/sys") || Under(p, "/proc")
	isShortText := len(data) <= maxInline && utf8.Valid(data)
	return isAttribute && isShortText
}

func (r *recorder) exists(h *Host, p string) bool {
	exists, _ := recorded(r, key{existsID, p}, func(machine *Host) (bool, error) { return machine.Exists(p), nil })
	parent := path.Dir(p)
	if !exists && parent != path.Dir(parent) {
		h.Exists(parent) // knowing where the path ends lets a replay answer for its siblings too
	}
	return exists
}

func (r *recorder) link(_ *Host, p string) string {
	target, _ := recorded(r, key{linkID, p}, func(machine *Host) (string, error) { return machine.Link(p), nil })
	return target
}

func (r *recorder) list(_ *Host, dir string) ([]string, error) {
	dir = path.Clean(dir)
	return recorded(r, key{listID, dir}, func(machine *Host) ([]string, error) { return machine.List(dir) })
}

func (r *recorder) processes(_ *Host, names []string) []Process {
	all, _ := recorded(r, key{Query: processesID}, func(machine *Host) ([]Process, error) {
		return machine.Processes(), nil
	})
	return keepNamed(all, names)
}

// users records only the open files that were wanted: a busy node has hundreds of thousands,
// with its users' names in them.
func (r *recorder) users(_ *Host, wanted func(file string) bool) []User {
	found := r.machine.Users(wanted)
	e := r.once(key{Query: openFilesID}, func(*entry) {})
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []User
	e.decode(&all) // it is empty the first time
	for _, user := range found {
		all = mergeUser(all, user)
	}
	e.Value, _ = json.Marshal(all) // names and numbers can always be marshalled
	return found
}

// mergeUser keeps the order in which /proc is listed, which sorts PIDs as text.
func mergeUser(all []User, user User) []User {
	i, known := slices.BinarySearchFunc(all, user, func(a, b User) int {
		return strings.Compare(strconv.Itoa(a.PID), strconv.Itoa(b.PID))
	})
	if !known {
		all = slices.Insert(all, i, User{Process: user.Process})
	}
	for _, file := range user.Files {
		if !slices.Contains(all[i].Files, file) {
			all[i].Files = append(all[i].Files, file)
		}
	}
	return all
}
