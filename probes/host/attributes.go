package host

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Each method here answers one narrow question about a file, so that a bundle holds no owner or mode beyond that.
var (
	modifiedQuery       = Query[time.Time]{ID: "modified"}
	ownerOnlyQuery      = Query[bool]{ID: "owner-only"}
	onlyRootWritesQuery = Query[bool]{ID: "only-root-writes"}
	openToUsersQuery    = Query[bool]{ID: "open-to-users"}
	leadsToQuery        = Query[bool]{ID: "leads-to"}
	locationQuery       = Query[string]{ID: "location"}
	usageQuery          = Query[Usage]{ID: "usage", NeedsMachine: true}
)

// Modified returns when a file was last written, and whether it is there.
func (h *Host) Modified(p string) (time.Time, bool) {
	at, err := modifiedQuery.Get(h, p, func(h *Host) (time.Time, error) {
		info, err := os.Stat(h.Path(p))
		if err != nil {
			return time.Time{}, err
		}
		return info.ModTime(), nil
	})
	return at, err == nil
}

// OwnerOnly reports whether p has the mode 0600.
func (h *Host) OwnerOnly(p string) bool {
	ownerOnly, _ := ownerOnlyQuery.Get(h, p, func(h *Host) (bool, error) {
		info, err := os.Stat(h.Path(p))
		return err == nil && info.Mode().Perm() == 0o600, nil
	})
	return ownerOnly
}

// OnlyRootWrites reports whether p is root's, and nobody else may write to it.
func (h *Host) OnlyRootWrites(p string) bool {
	onlyRoot, _ := onlyRootWritesQuery.Get(h, p, func(h *Host) (bool, error) {
		info, err := os.Stat(h.Path(p))
		if err != nil {
			return false, nil //nolint:nilerr // what cannot be seen is not known to be root's
		}
		return ownedByUs(info) && info.Mode()&0o022 == 0, nil
	})
	return onlyRoot
}

// OpenToUsers reports whether something is at p that is not a private directory. It follows no link at p.
func (h *Host) OpenToUsers(p string) bool {
	open, _ := openToUsersQuery.Get(h, p, func(h *Host) (bool, error) {
		info, err := os.Lstat(h.LinkPath(p))
		return err == nil && !IsPrivateDir(info), nil
	})
	return open
}

// IsPrivateDir reports whether info is a directory of root's to which nobody else has any right.
func IsPrivateDir(info fs.FileInfo) bool {
	rootsAlone := ownedByUs(info) && info.Mode()&0o077 == 0
	return info.IsDir() && rootsAlone
}

// ownedByUs means owned by root, except in a test.
func ownedByUs(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

// LeadsTo reports whether p is target, or reaches it through symbolic links.
func (h *Host) LeadsTo(p, target string) bool {
	leads, _ := leadsToQuery.Get(h, p+" "+target, func(h *Host) (bool, error) {
		resolved, _ := filepath.EvalSymlinks(h.Path(p)) // a path that is gone leads nowhere
		return resolved == h.Path(target), nil
	})
	return leads
}

// Location is Path for a path that is handed to another program, and not opened here.
func (h *Host) Location(p string) string {
	location, _ := locationQuery.Get(h, p, func(h *Host) (string, error) { return h.Path(p), nil })
	return location
}

// Usage is the state of a mounted filesystem.
type Usage struct {
	// Used is the share of its blocks or of its inodes that is in use, whichever is larger.
	Used     float64 `json:"used"`
	ReadOnly bool    `json:"readOnly,omitempty"`
}

// Usage returns the state of the filesystem that holds p.
func (h *Host) Usage(p string) (Usage, error) {
	return usageQuery.Get(h, p, func(h *Host) (Usage, error) {
		var stat syscall.Statfs_t
		err := syscall.Statfs(h.Path(p), &stat)
		return UsageOf(stat), err
	})
}

// UsageOf counts as df does, without the blocks that are reserved for root.
func UsageOf(stat syscall.Statfs_t) Usage {
	const readOnlyFlag = 1 // ST_RDONLY
	blocks := stat.Blocks - min(stat.Bfree, stat.Blocks)
	inodes := stat.Files - min(stat.Ffree, stat.Files)
	blockShare := float64(blocks) / float64(max(blocks+stat.Bavail, 1))
	inodeShare := float64(inodes) / float64(max(stat.Files, 1)) // some filesystems do not count inodes
	return Usage{Used: max(blockShare, inodeShare), ReadOnly: stat.Flags&readOnlyFlag != 0}
}
