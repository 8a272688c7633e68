// Package disk reads the local NVMe disks and what sits on them.
package disk

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"okenode/probes/host"
)

// namespace leaves out the per-controller paths (nvme0c0n1) of a multipath disk.
var namespace = regexp.MustCompile(`^nvme\d+n\d+$`)

// BootPoints are where the operating system's own filesystems are mounted.
var BootPoints = []string{"/", "/usr", "/boot", "/boot/efi"}

// Disk is a local NVMe disk. Its kernel name changes between boots; its serial does not.
type Disk struct {
	Name, Serial string
	// Boot is set if the operating system lives on it.
	Boot bool
	// Uses says what is mounted from it, or swaps to it, through any stack of devices.
	Uses       []string
	Partitions []string
	// Holders are the md and device-mapper devices directly on it.
	Holders []string
	// Stack is the disk itself and everything on it, each after what it lies on.
	Stack []Device
}

// The kinds of Device, besides an md array's level. A whole disk has none.
const (
	Partition = "the partition"
	LVM       = "the LVM volume"
	Mapped    = "the mapped device"
)

// Device is a block device.
type Device struct {
	// Name is the kernel's, and Number its major:minor.
	Name, Number, Kind string
	// Alias is a mapped device's own name.
	Alias     string
	MountedAt string
	Holders   []string
	// Inactive is set for an array that only keeps its members, and Covered for what has anything else on it.
	Inactive, Covered bool
}

// IsArray reports whether it is an md array.
func (d Device) IsArray() bool { return strings.HasPrefix(d.Name, "md") && d.Kind != Partition }

// Title is the name by which people know it.
func (d Device) Title() string { return cmp.Or(d.Alias, d.Name) }

// Path returns the device node.
func (d Disk) Path() string { return "/dev/" + d.Name }

func (d Disk) String() string { return d.Serial + " (" + d.Name + ")" }

// List returns the local NVMe disks in the order of their serials.
func List(h *host.Host) ([]Disk, error) {
	disks, err := identify(h)
	if len(disks) == 0 {
		return nil, err
	}
	mounts, err := h.Mounts()
	if err != nil {
		return nil, fmt.Errorf("cannot tell which disks are mounted: %w", err)
	}
	t := tracer{h: h, mounts: mounts, swaps: strings.Fields(h.Text("/proc/swaps"))}
	for i := range disks {
		d := &disks[i]
		dir := "/sys/block/" + d.Name
		if d.Holders, err = h.List(dir + "/holders"); err != nil {
			return nil, err
		}
		for _, part := range h.Glob(dir + "/" + d.Name + "p*") {
			d.Partitions = append(d.Partitions, path.Base(part))
		}
		t.trace(d, dir, "")
	}
	return disks, nil
}

// identify returns only their names and serials.
func identify(h *host.Host) ([]Disk, error) {
	if !h.Exists("/sys/block") {
		return nil, errors.New("cannot list the disks: /sys/block is missing")
	}
	var disks []Disk
	for _, dir := range h.Glob("/sys/block/nvme*") {
		name := path.Base(dir)
		isLocalNamespace := namespace.MatchString(name) && local(h, dir)
		if isLocalNamespace && h.Text(dir+"/size") != "0" {
			disks = append(disks, Disk{Name: name, Serial: cmp.Or(h.Text(dir+"/device/serial"), name)})
		}
	}
	slices.SortStableFunc(disks, func(a, b Disk) int { return cmp.Compare(a.Serial, b.Serial) })
	return disks, nil
}

// local is false for NVMe over a network, which may be another machine's disk too.
func local(h *host.Host, dir string) bool {
	// With multipath, device is the subsystem and the controllers are inside it.
	for _, controller := range append(h.Glob(dir+"/device/nvme*"), dir+"/device") {
		if transport := h.Text(controller + "/transport"); transport != "" && transport != "pcie" {
			return false
		}
	}
	return true
}

// tracer finds what is stacked on a disk.
type tracer struct {
	h      *host.Host
	mounts host.Mounts
	swaps  []string
}

// trace climbs from the block device at dir through its partitions and holders, and reports whether it is active.
func (t tracer) trace(d *Disk, dir, kind string) bool {
	device := t.readDevice(dir, kind)
	t.findUses(d, &device)
	position := len(d.Stack)
	d.Stack = append(d.Stack, device)
	for _, part := range t.h.Glob(dir + "/" + device.Name + "p*") {
		device.Covered = t.trace(d, part, Partition)
	}
	for _, holder := range device.Holders {
		if t.trace(d, "/sys/block/"+holder, Mapped) {
			device.Covered = true
		}
	}
	d.Stack[position] = device
	return !device.Inactive
}

func (t tracer) readDevice(dir, kind string) Device {
	device := Device{
		Name:   path.Base(dir),
		Number: t.h.Text(dir + "/dev"),
		Kind:   kind,
		Alias:  t.h.Text(dir + "/dm/name"),
	}
	device.Holders, _ = t.h.List(dir + "/holders") // List has reported any error with the disk's own
	if device.IsArray() {
		device.Kind = "the " + strings.TrimSpace(strings.ToUpper(t.h.Text(dir+"/md/level"))+" array")
		device.Inactive = slices.Contains([]string{"", "inactive", "clear"}, t.h.Text(dir+"/md/array_state"))
	} else if strings.HasPrefix(t.h.Text(dir+"/dm/uuid"), "LVM-") {
		device.Kind = LVM
	}
	return device
}

// findUses adds the device's mounts and swap to its disk's uses.
func (t tracer) findUses(d *Disk, device *Device) {
	nodes := []string{"/dev/" + device.Name, "/dev/mapper/" + device.Alias}
	for _, m := range t.mounts {
		// The number sees through /dev/root; the name catches btrfs, which invents its numbers.
		if m.Device != device.Number && !slices.Contains(nodes, m.Source) {
			continue
		}
		d.Boot = d.Boot || slices.Contains(BootPoints, m.Point)
		if m.Root == "/" || len(d.Uses) == 0 {
			d.Uses = append(d.Uses, device.Name+" is mounted at "+m.Point)
		}
		if m.Root == "/" && device.MountedAt == "" {
			device.MountedAt = m.Point
		}
	}
	if slices.Contains(t.swaps, nodes[0]) || slices.Contains(t.swaps, nodes[1]) {
		d.Uses = append(d.Uses, device.Name+" is swap")
	}
}
