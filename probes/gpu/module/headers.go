package module

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"okenode/probes/host"
	"okenode/probes/result"
)

// headers of the running kernel.
type headers struct {
	installed bool
	// unavailable names the packages that a build needs and no cached list offers.
	unavailable []string
	// refresh is the command that renews the lists.
	refresh string
}

var missingHeadersQuery = host.Query[[]string]{ID: "dnf.missing-headers"}

// probeHeaders picks apt or dnf by which is installed: the checks also run on distributions that cannot join.
func probeHeaders(ctx context.Context, h *host.Host, release string) (headers, error) {
	var found headers
	var err error
	switch {
	case h.Exists("/lib/modules/" + release + "/build/Makefile"): // the link dangles until the headers are installed
		found.installed = true
	case h.Exists("/usr/bin/apt-cache"):
		found.refresh = "apt-get update"
		found.unavailable, err = notInApt(ctx, h, release)
	case h.Exists("/usr/bin/dnf"):
		found.refresh = "dnf makecache"
		found.unavailable, err = missingHeadersQuery.Get(h, release, func(h *host.Host) ([]string, error) {
			return notInDNF(ctx, h, release)
		})
	default:
		err = errors.New("there is neither apt nor dnf")
	}
	if err == nil {
		return found, nil
	}
	unknown := result.Unknown.Because(result.ReasonCannotProbe,
		"cannot tell whether the headers of kernel %s can be installed: %v", release, err)
	if errors.Is(err, errNoLists) {
		unknown = unknown.Fix("Run `%s`.", found.refresh)
	}
	return found, unknown.Err()
}

// errNoLists is also for lists that hold only other repositories, which prove nothing.
var errNoLists = errors.New("no package list of the kernel's repository is cached")

// notInApt returns the headers package if the cached lists do not offer it.
func notInApt(ctx context.Context, h *host.Host, release string) ([]string, error) {
	// This comes from the same repository as the kernels, so it shows whether that list is cached.
	const control = "linux-libc-dev"
	wanted := "linux-headers-" + release
	// Unlike policy, madison shows only what a repository offers.
	// The options keep apt from writing its binary caches.
	out, err := h.Run(ctx, "apt-cache", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=",
		"madison", wanted, control)
	words := strings.Fields(out)
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(words, wanted):
		return nil, nil
	case !slices.Contains(words, control):
		return nil, errNoLists
	}
	return []string{wanted}, nil
}

// notInDNF reads dnf's cache itself, because even `dnf --cacheonly` takes the metadata lock.
func notInDNF(ctx context.Context, h *host.Host, release string) ([]string, error) {
	family := "kernel"
	if strings.Contains(release, "uek") {
		family += "-uek"
	}
	version, flavour, _ := strings.Cut(release, "+") // as in aarch64+64k
	family = strings.TrimSuffix(family+"-"+flavour, "-") + "-devel-"
	missing := []string{family + version}
	if !h.Exists("/usr/include/libelf.h") {
		missing = append(missing, "elfutils-libelf-devel")
	}
	var knowsFamily bool
	var unreadable error
	for _, repo := range h.Glob("/var/cache/dnf/*") {
		for _, list := range h.Glob(repo + "/repodata/*primary.xml*") {
			err := eachRPM(ctx, h.Path(list), func(rpm string) bool {
				knowsFamily = knowsFamily || strings.HasPrefix(rpm, family)
				missing = slices.DeleteFunc(missing, func(name string) bool {
					return rpm == name+".rpm" || strings.HasPrefix(rpm, name+"-")
				})
				return len(missing) > 0
			})
			if len(missing) == 0 {
				return nil, nil
			}
			if err != nil && unreadable == nil {
				unreadable = fmt.Errorf("cannot read %s: %w", list, err)
			}
		}
	}
	if unreadable != nil {
		return nil, unreadable
	}
	if !knowsFamily {
		return nil, errNoLists
	}
	return missing, nil
}

// eachRPM visits the file names in a repository's list until visit returns false.
// A list can unpack to hundreds of MiB, too much to hold or to parse as XML.
func eachRPM(ctx context.Context, list string, visit func(rpm string) bool) error {
	file, err := os.Open(list)
	if err != nil {
		return err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for tags := bufio.NewReader(unpacked); ctx.Err() == nil; {
		tag, err := tags.ReadSlice('>')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) { // a long description is no error
			return err
		}
		_, href, ok := bytes.Cut(tag, []byte(` href="`))
		href, _, _ = bytes.Cut(href, []byte(`"`))
		if ok && !visit(path.Base(string(href))) {
			return nil
		}
	}
	return ctx.Err()
}
