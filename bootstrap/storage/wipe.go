package storage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var wipeFile = state.Of[wipe](state.Wipe)

const (
	// An old filesystem starts within this much of a member's start, and would show through a new array.
	zeroFrom, zeroTo = 1 << 20, 256 << 20
)

var consentForm = regexp.MustCompile(`^([^\s,@]+)@([0-9a-fA-F]{8})$`)

// ParseConsent checks one item of storage.wipe.
func ParseConsent(text string) (string, error) {
	m := consentForm.FindStringSubmatch(text)
	if m == nil {
		return "", fmt.Errorf("%.40q does not name a disk and its data; copy SERIAL@CODE from `okenode plan` on that machine", text)
	}
	return m[1] + "@" + strings.ToLower(m[2]), nil
}

// contents lists the signatures of a disk and its partitions, which no later data shares.
// For data without one, it is the digest of its sample.
func (f survey) contents(d disk.Disk) (all []string) {
	if f.holdsRawData(d) {
		return []string{rawData + " " + f.samples[d.Name].Ends + "/" + f.samples[d.Name].Middle}
	}
	for _, name := range append([]string{d.Name}, d.Partitions...) {
		for _, sig := range f.signatures[name] {
			all = append(all, sig.Type+" "+sig.UUID)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// consent names a disk together with what is on it. The wipe ends that, and so spends the consent,
// with nothing to remember on a boot volume that may be replaced.
func (f survey) consent(d disk.Disk) string {
	return fmt.Sprintf("%s@%.4x", d.Serial, sha256.Sum256(fmt.Append(nil, f.contents(d))))
}

func (f survey) wipeHint(disks []disk.Disk) string {
	var consents []string
	for _, d := range disks {
		consents = append(consents, f.consent(d))
	}
	return "`--wipe " + strings.Join(consents, ",") + "` erases them for good"
}

// wipe is one under way: what each consent was for, as half-wiped disks no longer tell.
type wipe struct {
	host.Versioned
	Contents map[string][]string `json:"contents"`
	// Ends has the digest of each disk's ends as the wipe found them, by consent.
	Ends map[string]string `json:"ends,omitempty"`
}

// covers reports whether all that is on the disk is what the wipe has left of the data that the consent named.
func (w wipe) covers(consent string, found survey, d disk.Disk) bool {
	was, begun := w.Contents[consent]
	if !begun || !strings.HasPrefix(consent, d.Serial+"@") {
		return false
	}
	if found.holdsRawData(d) { // A wipe touches the ends only once the middle is erased.
		now := found.samples[d.Name]
		return now.Middle == "" || now.Ends == w.Ends[consent]
	}
	return !slices.ContainsFunc(found.contents(d), func(sig string) bool {
		return !slices.Contains(was, sig) && !(disk.Signature{Type: strings.TrimSpace(sig)}).IsTable() // half a table has no UUID
	})
}

// permits returns the consent that covers what the disk holds now, or "".
func (s Step) permits(found survey, begun wipe, d disk.Disk) string {
	for _, consent := range s.Settings.Wipe {
		if begun.covers(consent, found, d) || consent == found.consent(d) {
			return consent
		}
	}
	return ""
}

// planWipe reports whether the plan is about a wipe. The array comes with the next one.
func (s Step) planWipe(ctx context.Context, h *host.Host, plan *step.Plan, found survey) (bool, error) {
	begun, err := wipeFile.Load(h)
	if err != nil {
		return false, err
	}
	doomed := s.used(found)
	spared := slices.DeleteFunc(slices.Clone(doomed), func(d disk.Disk) bool { return s.permits(found, begun, d) != "" })
	if len(spared) == len(doomed) {
		if begun.Version != 0 && len(missing(serialsOf(begun), found.disks)) == 0 {
			plan.Add(result.Safe, "note that the wipe is over", step.Removing(wipeFile.Path))
		}
		return false, nil
	} else if len(spared) > 0 {
		return true, result.Blocked.Because(ReasonWipeNotCovered, "storage.wipe does not cover what is on %s, so no disk is wiped", host.Some(spared)).
			On(serials(spared)...).Fix("%s. To spare a disk, leave it out of storage.disks.", found.wipeHint(doomed)).Err()
	}
	volumes, err := disk.Volumes(ctx, h, doomed, found.signatures)
	if err != nil {
		return true, err
	}
	table, err := readFstab(h)
	if err != nil {
		return true, err
	}
	table.retire(table.on(h, volumes...))
	if _, err := plan.Ensure(h, step.File{Path: fstabPath, Content: table.text(), Why: "retire what is about to be wiped", Lasting: true}); err != nil {
		return true, err
	}
	if err := retireArrays(h, plan, found.arrayUUIDs(doomed)); err != nil {
		return true, err
	}
	plan.Add(result.Destructive, "wipe "+host.Some(doomed)+": this cannot be undone, and okenode then builds its array there", func(ctx context.Context, m *step.Machine) error {
		return s.wipe(ctx, m, doomed, begun)
	})
	plan.NoteLoss("to be erased: %s", found.describeAll(h, volumes, doomed))
	// Whatever could keep the machine from becoming a node comes out before the data is gone.
	err = errors.Join(s.onlyLocalDisks(h, found), s.enough(h, found), tools(h), table.check(h, s.own().dirs(s.CrioRoot)))
	if joined, _ := s.Kubelet.Joined(); err == nil && !joined {
		if reach := cluster.ReachFrom(ctx, h, s.Cluster); reach.State != result.OK {
			err = reach.Err()
		}
	}
	if err == nil {
		err = s.idle(h, found, doomed)
	}
	if err == nil {
		_, _, err = s.chooseAfterWipe(h, found, doomed)
	}
	if err == nil {
		_, err = s.unmounted(h, s.own())
	}
	return true, err
}

func serialsOf(w wipe) (serials []string) {
	for consent := range w.Contents {
		serials = append(serials, consent[:max(0, strings.LastIndexByte(consent, '@'))])
	}
	return serials
}

func (f survey) arrayUUIDs(disks []disk.Disk) (ids []string) {
	for _, d := range disks {
		for _, sig := range f.contents(d) {
			if id, ok := strings.CutPrefix(sig, disk.RAIDMember+" "); ok && id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func (f survey) hasLVM(d disk.Disk) bool {
	return slices.ContainsFunc(f.contents(d), func(sig string) bool { return strings.HasPrefix(sig, disk.LVMMember+" ") })
}

// idle refuses disks that anything uses, or whose data goes on to a disk that has no consent.
func (s Step) idle(h *host.Host, found survey, doomed []disk.Disk) error {
	var uses, stack []string
	for _, d := range doomed {
		uses = append(uses, d.Uses...)
		for _, device := range d.Stack {
			stack = append(stack, device.Name)
		}
	}
	for _, d := range doomed {
		for _, device := range d.Stack {
			under, _ := h.List("/sys/block/" + device.Name + "/slaves")
			switch outside := slices.DeleteFunc(under, func(name string) bool { return slices.Contains(stack, name) }); {
			case len(outside) > 0:
				uses = append(uses, device.Title()+" also lies on "+outside[0])
			case device.Kind == disk.Mapped:
				uses = append(uses, device.Title()+" is mapped onto "+d.Name)
			case len(uses) == 0 && !device.Covered && len(device.Holders) == 0 && errors.Is(disk.ProveIdle(h, device.Name), disk.ErrClaimed):
				uses = append(uses, device.Title()+" is mounted in a container, or held by a program")
			}
		}
	}
	for _, user := range openers(h, devicePaths(stack)) {
		uses = append(uses, user.String()+" has "+user.Files[0]+" open")
	}
	for _, d := range found.disks {
		shared := slices.ContainsFunc(found.arrayUUIDs([]disk.Disk{d}), func(id string) bool { return slices.Contains(found.arrayUUIDs(doomed), id) })
		if shared && !slices.Contains(stack, d.Name) {
			uses = append(uses, "their array goes on to "+d.String())
		}
		active := slices.ContainsFunc(d.Stack, func(device disk.Device) bool { return device.Kind == disk.LVM })
		if found.hasLVM(d) && !active && !slices.Contains(stack, d.Name) && slices.ContainsFunc(doomed, found.hasLVM) {
			uses = append(uses, "their volume group may go on to "+d.String()+", which `vgchange -ay` would show")
		}
	}
	if len(uses) == 0 {
		return nil
	}
	state := result.Blocked
	if slurm.Busy(h) {
		state = result.Waiting
	}
	return state.Because(ReasonDiskInUse, "the disks are not wiped while they are in use: %s", host.Some(slices.Compact(slices.Sorted(slices.Values(uses))))).On(serials(doomed)...).
		Fix("Once no job needs it, unmount it; okenode goes on by itself. To keep the data, remove storage.wipe.").Err()
}

// wipe holds the disks' locks throughout, so that udev does not put the old array together again.
func (s Step) wipe(ctx context.Context, m *step.Machine, planned []disk.Disk, begun wipe) error {
	unlock, err := lock(ctx, m, nodes(planned)...)
	if err != nil {
		return err
	}
	defer unlock()
	now, err := s.survey(ctx, m.Host)
	if err != nil {
		return err
	}
	doomed, under := s.used(now), wipe{Versioned: host.V1, Contents: map[string][]string{}, Ends: map[string]string{}}
	for _, d := range doomed {
		content, err := disk.Sample(m.Host, d.Name)
		if err != nil {
			return fmt.Errorf("%s: %w", d, err)
		}
		consent := s.permits(now, begun, d)
		under.Contents[consent], under.Ends[consent] = now.contents(d), content.Ends
	}
	if _, uncovered := under.Contents[""]; uncovered || !slices.EqualFunc(doomed, planned, sameDisk) {
		return errors.New("the disks have changed since they were planned")
	}
	_, _, unbuildable := s.chooseAfterWipe(m.Host, now, doomed)
	if err := cmp.Or(s.idle(m.Host, now, doomed), unbuildable); err != nil {
		return errors.New(err.Error()) // not blocked: the next plan tells
	}
	if err := wipeFile.Save(m, under); err != nil {
		return err
	}
	if err := m.Remove(disk.RecordFile.Path); err != nil {
		return err
	}
	if err := takeApart(ctx, m, doomed); err != nil {
		return err
	}
	return erase(ctx, m, doomed)
}

// erase leaves the disks' ends and signatures for last: until then, a disk does not pass for
// blank, and an interrupted wipe can tell that it still has the same data.
func erase(ctx context.Context, m *step.Machine, disks []disk.Disk) error {
	for _, d := range disks {
		if err := disk.ProveIdle(m.Host, d.Name); err != nil {
			return fmt.Errorf("%s: %w", d, err)
		}
		if err := zeroMiddle(m, d); err != nil {
			return err
		}
		sectors, _ := m.Number("/sys/block/" + d.Name + "/size")
		length := min(max(sectors*512, 2*zeroFrom), zeroTo) - zeroFrom
		if err := runJob(ctx, m, "fallocate", "--zero-range", "--offset", fmt.Sprint(zeroFrom), "--length", fmt.Sprint(length), d.Path()); err != nil {
			return err
		}
	}
	if err := runJob(ctx, m, append([]string{"wipefs", "--all"}, nodes(disks)...)...); err != nil {
		return err
	}
	for _, d := range disks {
		if err := zeroEnds(m, d); err != nil {
			return err
		}
	}
	return nil
}

// takeApart stops the arrays and logical volumes on the disks, from the top down.
func takeApart(ctx context.Context, m *step.Machine, disks []disk.Disk) error {
	var done []string
	for _, d := range disks {
		for _, device := range slices.Backward(d.Stack) {
			argv := []string{"mdadm", "--stop", "/dev/" + device.Name}
			if device.Kind == disk.LVM {
				argv = []string{"dmsetup", "remove", "--retry", device.Title()}
			}
			if device.Kind != disk.LVM && !device.IsArray() || slices.Contains(done, device.Name) {
				continue
			}
			if err := runJob(ctx, m, argv...); err != nil {
				return err
			}
			done = append(done, device.Name)
		}
	}
	return nil
}
