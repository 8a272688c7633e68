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
	if what += " on " + strings.Trim(fmt.Sprint(v.Disks), "[]"); v.MountedAt != "" {
		return what + ", mounted at " + v.MountedAt
	} else if !v.Stopped() {
		what += ", not mounted"
	}
	return what
}

// Volumes returns those on the disks, given the signatures of the disks and their partitions.
func Volumes(ctx context.Context, h *host.Host, disks []Disk, known map[string][]Signature) ([]Volume, error) {
	var volumes []Volume
	var unprobed, running []string
	for _, d := range disks {
		for _, device := range d.Stack {
			v := Volume{Device: device, Signature: first(known[device.Name])}
			if device.Covered && v.Signature.Type == RAIDMember {
				running = append(running, v.Signature.UUID)
			}
			if device.Inactive || device.Covered || v.Signature.IsTable() || v.Signature.Type == "" && device.Kind == "" {
				continue
			}
			same := func(other Volume) bool { return other.Name == v.Name }
			switch v.Signature.Type {
			case RAIDMember:
				same = func(other Volume) bool { return other.Signature.UUID == v.Signature.UUID }
			case LVMMember:
				same = func(other Volume) bool { return other.Signature.Type == LVMMember }
			}
			i := slices.IndexFunc(volumes, same)
			if i < 0 {
				i, volumes = len(volumes), append(volumes, v)
			}
			if !slices.ContainsFunc(volumes[i].Disks, func(have Disk) bool { return have.Name == d.Name }) {
				volumes[i].Disks = append(volumes[i].Disks, d)
			}
			if v.Signature.Type == RAIDMember || v.Signature.Type == LVMMember {
				volumes[i].Members = append(volumes[i].Members, device.Name)
			} else if !strings.HasPrefix(device.Name, d.Name) && !slices.Contains(unprobed, device.Name) {
				unprobed = append(unprobed, device.Name)
			}
		}
	}
	// The unused rest of an active group, or a disk that its running array has dropped, is no volume.
	active := slices.ContainsFunc(volumes, func(v Volume) bool { return v.Kind == LVM })
	volumes = slices.DeleteFunc(volumes, func(v Volume) bool {
		return active && v.Signature.Type == LVMMember || v.Stopped() && slices.Contains(running, v.Signature.UUID)
	})
	if len(unprobed) == 0 {
		return volumes, nil
	}
	found, err := Signatures(ctx, h, unprobed...)
	for i, v := range volumes {
		if slices.Contains(unprobed, v.Name) {
			volumes[i].Signature = first(found[v.Name])
		}
	}
	return volumes, err
}

// first prefers a member's signature, since an array's first disk can also show what the array holds.
func first(signatures []Signature) Signature {
	if i := slices.IndexFunc(signatures, func(s Signature) bool { return s.Type == RAIDMember }); i >= 0 {
		return signatures[i]
	}
	if len(signatures) == 0 {
		return Signature{}
	}
	return signatures[0]
}
