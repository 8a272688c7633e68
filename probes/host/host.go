// Package host reads a machine. Behind each Host is one source: the live machine, a copy of its files,
// a recording for a bundle, or the replay of one. Steps and checks do not know which.
//
// Files are read with the methods of Host. Whatever needs a device, a socket, a child or a derived
// answer is a declared Query.
package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Where okenode keeps its config, what must outlive a reboot, and what must not.
const (
	ConfigDir = "/etc/okenode"
	StateDir  = "/var/lib/okenode"
	RunDir    = "/run/okenode"
)

// ErrUnavailable means that this Host cannot answer, as a running machine could. Callers treat it as "cannot tell".
// Bundles store its text, and recognise it by that.
var ErrUnavailable = errors.New("a captured tree cannot run commands")

// System answers what files cannot.
type System interface {
	// Run returns a program's standard output. A failure is an *ExitError if the program ran.
	Run(ctx context.Context, argv ...string) (string, error)
	// Unit returns the state of a systemd unit.
	Unit(ctx context.Context, name string) (Unit, error)
}

// Host is a machine whose files lie under Root. Its methods take the machine's own paths.
type Host struct {
	System
	Root string

	// from is nil for a live machine, so that a Host can be written as a literal.
	from source
}

func (h *Host) source() source {
	if h.from != nil {
		return h.from
	}
	return live{}
}

// Offline reports whether the machine is out of reach: no command runs on it, and no connection opens from it.
func (h *Host) Offline() bool { return h.source().traits().offline }

// FilesOnly reports whether all that is known of the machine is a copy of some of its files.
// A missing file may then just have been left out, and modes and owners mean nothing.
func (h *Host) FilesOnly() bool { return h.source().traits().filesOnly }

// Frozen reports whether the machine is seen at one instant: its clock stands still, and a Query
// gets its first answer again. The first caller must then ask for all that any caller needs.
func (h *Host) Frozen() bool { return h.source().traits().frozen }

// Now is the machine's time.
func (h *Host) Now() time.Time { return h.source().now() }

// Path returns where the machine's path p lies for this process. Links never lead out of Root.
// A check or a plan may open it only inside a Query.
func (h *Host) Path(p string) string { return h.source().path(h, p) }

// LinkPath is Path without following a link in the last element.
func (h *Host) LinkPath(p string) string {
	return filepath.Join(h.Path(path.Dir(p)), path.Base(p))
}

func (h *Host) resolve(p string) string {
	if h.Root == "/" {
		return p
	}
	resolved, err := securejoin.SecureJoinVFS(h.Root, p, rootedLinks(h.Root))
	if err != nil {
		// The kernel might follow the same links out of Root, so give a path that cannot be opened.
		return filepath.Join(os.DevNull, path.Clean("/"+p))
	}
	return resolved
}

// rootedLinks also accepts links that spell out the tree's own location.
type rootedLinks string

func (rootedLinks) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }

func (root rootedLinks) Readlink(name string) (string, error) {
	target, err := os.Readlink(name)
	if inside, ok := strings.CutPrefix(target, string(root)+"/"); ok {
		return "/" + inside, err
	}
	return target, err
}
