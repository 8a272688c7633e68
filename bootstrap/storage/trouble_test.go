package storage

import (
	"strings"
	"testing"

	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

func TestNoDiskIsWrittenToWhileItsRecordCannotBe(t *testing.T) {
	fakehost.WithOwnMounts(t, func(t *testing.T) {
		for cause, spoil := range fakehost.DiskTroubles {
			for _, prepare := range []func(*machine){
				func(*machine) {},
				func(m *machine) { // a wipe, with a record that must outlast the failure
					m.holds("nvme0n1", "ext4", "theirs", "")
					m.WriteFile(disk.RecordFile.Path, `{"version": 1, "uuid": "earlier"}`)
					m.consents()
				},
			} {
				m := newMachine(t, 2)
				prepare(m)
				state := m.SmallDisk(host.StateDir)
				spoil(state)
				m.leftAlone("failed ChangeFailed", cause)
				state.Mend()
				m.expect(m.pass(), "ok", "RAID0 over 2 disks")
			}
		}
	})
}

func TestDamagedFileStopsTheStepAndRemovingItCostsNothing(t *testing.T) {
	for _, name := range []string{disk.RecordFile.Path, wipeFile.Path, ownMark} {
		m := newMachine(t, 2)
		m.built()
		m.joined("active")
		m.credential(0, "10.0.1.9")
		for _, damage := range []string{"", "\x00\x00\x00", `{"version": 1, "uu`, "null"} {
			m.WriteFile(name, damage)
			m.leftAlone("unknown CannotPlan", name+" is damaged; remove it")
		}
		m.Remove(name)
		m.expect(m.pass(), "ok")
		m.setAside(false)
		m.neverFormatted()
		m.never("systemctl stop")
	}
}

func TestDamagedNoteOfWorkToDoStillCounts(t *testing.T) {
	for name, call := range map[string]string{initramfsDueFile.Path: "update-initramfs", servicesDueFile.Path: "systemctl enqueue kubelet"} {
		m := newMachine(t, 2)
		m.built()
		m.joined("inactive")
		m.WriteFile(name, "\x00\x00\x00")
		m.expect(m.pass(), "ok")
		m.ran(call)
	}
}

func TestFstabSourceIsTheLinkThatSystemdWaitsFor(t *testing.T) {
	for source, want := range map[string]string{
		`LABEL=my\040disk`: `/dev/disk/by-label/my\x20disk`, `LABEL='/data'`: `/dev/disk/by-label/\x2fdata`, `UUID="1-a"`: "/dev/disk/by-uuid/1-a",
		"PARTLABEL=données": "/dev/disk/by-partlabel/données", "nas:/export/a=b": "nas:/export/a=b",
	} {
		if got := parseFstab(source + " /mnt xfs").entries[0].devicePath(); got != want {
			t.Errorf("%s is %s, want %s", source, got, want)
		}
	}
}

func TestCommentInMdadmConfNamesNoArray(t *testing.T) {
	m := newMachine(t, 2)
	m.ours()
	theirs := strings.TrimSuffix(otherEntry, "\n") + " # not /dev/md/okenode UUID=" + mdUUID(oldArray) + "\n"
	m.WriteFile(mdadmConf, theirs+oldEntry)
	m.expect(m.pass(), "ok")
	m.reads(mdadmConf, theirs+oldEntry)
}
