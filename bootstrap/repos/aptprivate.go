package repos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Every user can read apt's sources, and the names of its indexes, which spell out the URL. So a URL with a
// secret goes into a mirror list that only apt can read (apt-transport-mirror(1)), and the source names the
// list. auth.conf would hide a password, but not a token in the path.
const (
	// MirrorListScheme starts the URI of a source that names a mirror list.
	MirrorListScheme = "mirror+file:"
	// InstallSourcePath is the source from which user data installs okenode itself.
	InstallSourcePath = "/etc/apt/sources.list.d/okenode-install.list"
	// InstallMirrorList holds that source's URL, if it has a secret.
	InstallMirrorList = "/etc/apt/okenode-install-mirror.txt"

	mirrorListPrefix = "/etc/apt/okenode-mirror-"
	// aptUser is the user that apt downloads as.
	aptUser    = "_apt"
	aptIndexes = "/var/lib/apt/lists"
)

// aptCaches contain the names of the indexes. apt rebuilds them when they are missing.
var aptCaches = []string{"/var/cache/apt/pkgcache.bin", "/var/cache/apt/srcpkgcache.bin"}

func mirrorListPath(index int) string { return fmt.Sprintf("%s%d.txt", mirrorListPrefix, index+1) }

// AptURIs returns the URIs as apt's source names them, in the same order.
func (s Source) AptURIs() []string {
	uris := slices.Clone(s.URIs)
	for i, uri := range uris {
		if s.isPrivate(uri) {
			uris[i] = MirrorListScheme + mirrorListPath(i)
		}
	}
	return uris
}

// planMirrorLists writes a list for each URI that has a secret, and removes the indexes named after one.
func planMirrorLists(h *host.Host, plan *step.Plan, src Source) error {
	for i, uri := range src.secretURIs {
		planIndexRemoval(h, plan, fmt.Sprint("mirror-", i+1), fmt.Sprint("private mirror ", i+1), uri, Suite)
	}
	for i, uri := range src.URIs {
		if !src.isPrivate(uri) {
			continue
		}
		if err := planMirrorList(h, plan, step.File{Path: mirrorListPath(i)}, uri); err != nil {
			return err
		}
	}
	return nil
}

// unusedMirrorLists returns a removal for each list that our source names now, and will no longer name.
func unusedMirrorLists(h *host.Host, src Source) []step.File {
	var removals []step.File
	for _, uri := range strings.Fields(h.Text(SourcePath)) {
		name := strings.TrimPrefix(uri, MirrorListScheme)
		if strings.HasPrefix(name, mirrorListPrefix) && !slices.Contains(src.AptURIs(), uri) {
			removals = append(removals, step.File{Path: name, Why: "its mirror is no longer in use", Secret: true})
		}
	}
	return removals
}

func planMirrorList(h *host.Host, plan *step.Plan, list step.File, uri string) error {
	list.Content, list.Secret, list.Why = uri+"\n", true, "the URL of a mirror with a password or token"
	if _, err := plan.Ensure(h, list); err != nil {
		return err
	}
	if hasWrongOwnerOrMode(h, list.Path) {
		plan.Add(result.Safe, "let only apt read "+list.Path, func(_ context.Context, m *step.Machine) error {
			name := m.Path(list.Path)
			return errors.Join(os.Chmod(name, 0o600), os.Chown(name, aptUID(m.Host), -1))
		})
	}
	return nil
}

var hasIndexesQuery = host.Query[bool]{ID: "apt.has-indexes"}

// planIndexRemoval removes the indexes from a time when a source named the URI itself. The URI and the files'
// names hold a secret, so id stands for it in the query, and what in the summary.
func planIndexRemoval(h *host.Host, plan *step.Plan, id, what, uri, suite string) {
	exposed, _ := hasIndexesQuery.Get(h, id, func(h *host.Host) (bool, error) {
		return len(indexesOf(h, uri, suite)) > 0, nil
	})
	if !exposed {
		return
	}
	summary := "remove apt's indexes that are named after the URL of " + what
	plan.Add(result.Safe, summary, func(_ context.Context, m *step.Machine) error {
		for _, name := range slices.Concat(aptCaches, indexesOf(m.Host, uri, suite)) {
			if err := m.Remove(name); err != nil {
				return err
			}
		}
		return nil
	})
}

var listExposedQuery = host.Query[bool]{ID: "apt.list-exposed"}

// hasWrongOwnerOrMode reports whether a mirror list, once written, is not private to apt's user.
func hasWrongOwnerOrMode(h *host.Host, name string) bool {
	if h.FilesOnly() { // a copy of the files has lost their owners
		return false
	}
	needed, _ := listExposedQuery.Get(h, name, func(h *host.Host) (bool, error) {
		owner, mode := os.Geteuid(), os.FileMode(0o600)
		if info, err := os.Stat(h.Path(name)); err == nil {
			owner, mode = int(info.Sys().(*syscall.Stat_t).Uid), info.Mode().Perm()
		}
		return owner != aptUID(h) || mode != 0o600, nil
	})
	return needed
}

// aptUID returns the ID of apt's user. Without that user apt does not drop privileges, so it is our own.
func aptUID(h *host.Host) int {
	for line := range strings.Lines(h.Text("/etc/passwd")) {
		fields := strings.Split(line, ":")
		if len(fields) < 3 || fields[0] != aptUser {
			continue
		}
		if uid, err := strconv.Atoi(fields[2]); err == nil {
			return uid
		}
	}
	return os.Geteuid()
}

// indexesOf returns the index files that apt has fetched from a source that named the URI directly.
func indexesOf(h *host.Host, uri, suite string) []string {
	prefix := canonical(uri) + "/dists/" + suite + "/"
	if strings.HasSuffix(suite, "/") { // a flat repository
		prefix = canonical(uri) + "/" + suite
	}
	var found []string
	for _, name := range h.Glob(aptIndexes + "/*") {
		// apt percent-encodes the URL, and then turns its slashes into underscores.
		from, err := url.PathUnescape(strings.ReplaceAll(path.Base(name), "_", "/"))
		if err == nil && strings.HasPrefix(from, prefix) {
			found = append(found, name)
		}
	}
	return found
}
