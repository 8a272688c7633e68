package storage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// bind is a directory on the array, and where it appears.
type bind struct{ source, target string }

const kubeletDir = "/var/lib/kubelet"

// Targets are the directories that always move to the array.
var Targets = []string{"/var/lib/containers", kubeletDir, "/var/log/pods"}

// binds uses the names of Oracle's script on the array.
func (a *array) binds(crioRoot string) []bind {
	var binds []bind
	for _, target := range Targets {
		binds = append(binds, bind{a.home + target[strings.LastIndexByte(target, '/'):], target})
	}
	covered := func(dir string) bool { return host.Under(crioRoot, dir) }
	if crioRoot != "" && !covered(a.point) && !slices.ContainsFunc(Targets, covered) {
		source := a.home + "/" + strings.ReplaceAll(crioRoot[1:], "/", "-")
		if slices.ContainsFunc(binds, func(b bind) bool { return b.source == source }) { // a root such as /containers
			source += ".crio"
		}
		binds = append(binds, bind{source, crioRoot})
	}
	return binds
}

// dirs returns the array's mount point, and then where its directories appear.
func (a *array) dirs(crioRoot string) []string {
	dirs := []string{a.point}
	for _, b := range a.binds(crioRoot) {
		dirs = append(dirs, b.target)
	}
	return dirs
}

func mountUnit(dir string) string { return unit.UnitNamePathEscape(dir) + ".mount" }

func requirePath(service string) string {
	return step.UnitDir + "/" + service + ".d/20-okenode-storage.conf"
}

// The descriptions of the array's unit. Leaving unmounts only the first.
const (
	ownArray     = "Local NVMe array"
	adoptedArray = "Local NVMe disks, adopted"
)

// This unit outranks the one that systemd makes of a line in /etc/fstab.
const arrayUnit = step.Header + `[Unit]
Description=%s

[Mount]
What=/dev/disk/by-uuid/%s
Where=%s
Type=%s
Options=%s
`

// The assertion keeps systemd from creating an empty source before its content has been copied.
const bindUnit = step.Header + `[Unit]
Description=%[2]s on the local NVMe array
Requires=%[3]s
After=%[3]s
AssertPathIsDirectory=%[1]s

[Mount]
What=%[1]s
Where=%[2]s
Type=none
Options=bind,nofail
`

const requireDropIn = step.Header + `[Unit]
Requires=%[1]s
After=%[1]s
# These are the default dependencies, less the one that would have
# multi-user.target, and so cloud-init, wait for a missing array.
DefaultDependencies=no
Requires=sysinit.target
After=sysinit.target basic.target
Conflicts=shutdown.target
Before=shutdown.target
`

// unitFiles hold the order by themselves, with or without okenode.
func (a *array) unitFiles(crioRoot string) []step.File {
	var files []step.File
	var required []string
	array := mountUnit(a.point)
	for _, b := range a.binds(crioRoot) {
		required = append(required, mountUnit(b.target))
		files = append(files, step.File{
			Path: step.UnitDir + "/" + mountUnit(b.target), Why: "bind " + b.source,
			Content: fmt.Sprintf(bindUnit, b.source, b.target, array),
		})
	}
	for _, service := range oke.Units {
		files = append(files, step.File{Path: requirePath(service), Why: "never without the array", Content: fmt.Sprintf(requireDropIn, strings.Join(required, " "))})
	}
	description, options := ownArray, "noatime"
	if a.record.Adopted {
		description = adoptedArray
	}
	if a.home != a.point { // users' files may be purged by their access time
		options = "defaults"
	}
	if len(a.options) > 0 {
		options = strings.ReplaceAll(strings.Join(a.options, ","), "%", "%%")
	}
	content := fmt.Sprintf(arrayUnit, description, a.filesystem, a.point, a.kind, options+",nofail")
	return append(files, step.File{Path: step.UnitDir + "/" + array, Why: "mount the array by UUID", Content: content})
}
