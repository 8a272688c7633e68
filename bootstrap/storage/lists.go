package storage

import (
	"slices"

	"okenode/probes/disk"
)

// filter returns a new slice of the items to keep.
func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func serials(disks []disk.Disk) []string {
	var out []string
	for _, d := range disks {
		out = append(out, d.Serial)
	}
	return out
}

// missingSerials returns the wanted serials that none of the disks has.
func missingSerials(wanted []string, disks []disk.Disk) []string {
	present := serials(disks)
	return filter(wanted, func(serial string) bool { return !slices.Contains(present, serial) })
}

// sameDisk compares both name and serial, as the kernel can give a name to another disk.
func sameDisk(a, b disk.Disk) bool { return a.Name == b.Name && a.Serial == b.Serial }

func devicePaths(names []string) []string {
	var out []string
	for _, name := range names {
		out = append(out, "/dev/"+name)
	}
	return out
}

func diskPaths(disks []disk.Disk) []string {
	var out []string
	for _, d := range disks {
		out = append(out, d.Path())
	}
	return out
}
