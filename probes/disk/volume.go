package disk

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"okenode/probes/host"
)

// The signatures of a disk that is part of something larger.
const (
	RAIDMember = "linux_raid_member"
	LVMMember  = "LVM2_member"
)

// Volume is what people keep files on: the top of a stack of block devices, or one that is not put together.
type Volume struct {
	Device
	// Signature is the filesystem's, or for a stopped volume that of its members.
	Signature Signature
	Disks     []Disk
	// Members are the disks or partitions that bear a stopped volume's signature.
	Members []string
}

// Stopped reports whether the volume is an array or a volume group that does not run.
func (v Volume) Stopped() bool { return len(v.Members) > 0 }

func (v Volume) String() string {
	what := strings.TrimSpace(v.Signature.Type + " " + v.Signature.Label)
	switch {
	case v.Signature.Type == RAIDMember:
		what = strings.TrimSpace("the md array "+v.Signature.Label) + ", which does not run,"
	case v.Signature.Type == LVMMember:
		what = "an LVM volume group that is not active"
	case what == "":
		what = "no known filesystem"
	}
	if v.Kind != "" && !v.Stopped() {
		what += fmt.Sprintf(" on %s %s", v.Kind, v.Title())
	}
	what += " on " + strings.Trim(fmt.Sprint(v.Disks), "[]")
	if v.MountedAt != "" {
		return what + ", mounted at " + v.MountedAt
	}
	if !v.Stopped() {
		what += ", not mounted"
	}
	return what
}

// Volumes returns those on the disks, given the signatures of the disks and their partitions.
func Volumes(ctx context.Context, h *host.Host, disks []Disk, known map[string][]Signature) ([]Volume, error) {
	var list volumeList
	for _, d := range disks {
		for _, device := range d.Stack {
			list.add(d, Volume{Device: device, Signature: mainSignature(known[device.Name])})
		}
	}
	volumes := list.withoutLeftovers()
	if len(list.unprobed) == 0 {
		return volumes, nil
	}
	found, err := Signatures(ctx, h, list.unprobed...)
	for i, v := range volumes {
		if slices.Contains(list.unprobed, v.Name) {
			volumes[i].Signature = mainSignature(found[v.Name])
		}
	}
	return volumes, err
}

// volumeList collects the volumes from the disks' stacks.
type volumeList struct {
	volumes []Volume
	// unprobed are the md and mapped devices among them, whose signatures have not been read yet.
	unprobed []string
	// runningArrays are by UUID.
	runningArrays []string
}

// add takes one device of a disk's stack.
func (l *volumeList) add(d Disk, v Volume) {
	if v.Covered && v.Signature.Type == RAIDMember {
		l.runningArrays = append(l.runningArrays, v.Signature.UUID)
	}
	if !v.mayHoldFiles() {
		return
	}
	i := slices.IndexFunc(l.volumes, v.sameVolume)
	if i < 0 {
		i = len(l.volumes)
		l.volumes = append(l.volumes, v)
	}
	listed := &l.volumes[i]
	if !slices.ContainsFunc(listed.Disks, func(have Disk) bool { return have.Name == d.Name }) {
		listed.Disks = append(listed.Disks, d)
	}
	if v.Signature.isMember() {
		listed.Members = append(listed.Members, v.Name)
		return
	}
	isDiskOrPartition := strings.HasPrefix(v.Name, d.Name)
	if !isDiskOrPartition && !slices.Contains(l.unprobed, v.Name) {
		l.unprobed = append(l.unprobed, v.Name)
	}
}

// mayHoldFiles is true at the top of a stack, except for a partition table and a whole disk without a signature.
func (v Volume) mayHoldFiles() bool {
	if v.Inactive || v.Covered {
		return false
	}
	bareDisk := v.Signature.Type == "" && v.Kind == ""
	return !bareDisk && !v.Signature.IsTable()
}

// sameVolume joins the members of one stopped array. All inactive LVM members count as one volume group.
func (v Volume) sameVolume(other Volume) bool {
	switch v.Signature.Type {
	case RAIDMember:
		return other.Signature.UUID == v.Signature.UUID
	case LVMMember:
		return other.Signature.Type == LVMMember
	}
	return other.Name == v.Name
}

// withoutLeftovers drops the unused rest of an active volume group, and a disk that its running array has dropped.
func (l *volumeList) withoutLeftovers() []Volume {
	lvmActive := slices.ContainsFunc(l.volumes, func(v Volume) bool { return v.Kind == LVM })
	return slices.DeleteFunc(l.volumes, func(v Volume) bool {
		restOfGroup := lvmActive && v.Signature.Type == LVMMember
		droppedFromArray := v.Stopped() && slices.Contains(l.runningArrays, v.Signature.UUID)
		return restOfGroup || droppedFromArray
	})
}

// mainSignature prefers a member's signature, since an array's first disk can also show what the array holds.
func mainSignature(signatures []Signature) Signature {
	if i := slices.IndexFunc(signatures, func(s Signature) bool { return s.Type == RAIDMember }); i >= 0 {
		return signatures[i]
	}
	if len(signatures) == 0 {
		return Signature{}
	}
	return signatures[0]
}
