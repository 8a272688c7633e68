package storage

import (
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

const subPath = kubeletDir + "/pods/x/volume-subpaths/y"

// podMounts binds a directory of the same filesystem under kubelet's, with a mount of the host's inside.
func (m *machine) podMounts() {
	m.WriteFile(subPath+"/canary", "alive")
	m.mountPart("9:127", "/dev/md127", "/data", subPath)
	m.mount("8:15", "/dev/sda15", subPath+"/boot")
}

// leaves expects that no file changes but the record.
func (m *machine) leaves(verdict string, words ...string) {
	m.t.Helper()
	before := m.Tree()
	m.expect(m.PassOne(Leave{}), verdict, words...)
	after := m.Tree()
	for name, was := range before {
		if after[name] != was && name != mountTable && name != disk.RecordFile.Path {
			m.t.Errorf("%s is %q, and was %q", name, after[name], was)
		}
	}
}

func TestLeavingUnmountsDeepestFirstAndDeletesNothing(t *testing.T) {
	m := newMachine(t, 2)
	m.built()
	m.podMounts()
	m.leaves("ok")
	m.ran("mount --make-private "+subPath, "umount --no-canonicalize "+subPath+"/boot", "umount --no-canonicalize "+subPath,
		"systemctl stop var-lib-kubelet.mount", "systemctl stop mnt-nvme.mount")
	m.reads(mountTable, rootMount)
	m.expect(m.pass(), "ok")
	m.neverFormatted()
}

func TestLeavingStopsAtAMountThatStays(t *testing.T) {
	for name, c := range map[string]struct {
		prefix string
		reply  fakehost.Reply
		words  string
	}{
		"busy":       {"umount", fakehost.Exit(32, "target is busy"), subPath + "/boot cannot be unmounted"},
		"comes back": {"umount", fakehost.Say(""), "comes back"},
		"open file":  {"systemctl stop var-lib-kubelet", failing, "in use by backup (pid 7)"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.built()
			m.podMounts()
			m.opens("backup", kubeletDir+"/config.yaml")
			m.OnChange(c.prefix, c.reply)
			m.leaves("blocked MountBusy", c.words)
			m.never("systemctl stop mnt-nvme")
			m.contains(m.Text(disk.RecordFile.Path), kubeletDir)
		})
	}
}

func TestLeavingKeepsAnAdoptedFilesystemMounted(t *testing.T) {
	m := newMachine(t, 2)
	m.adopts("RAID10")
	m.mount("0:50", "nfs:/export", slurmPoint+"/shared")
	table := m.Text(mountTable) + "\n"
	m.built()
	m.leaves("ok")
	m.reads(mountTable, table)
	m.ran("systemctl stop var-lib-kubelet.mount", "chattr -i /mnt/localdisk/.okenode")
	m.step.Settings.Existing = "refuse"
	m.leftAlone("blocked DiskInUse")
}

func TestLeavingGoesByTheUnitsThatOkenodeWrote(t *testing.T) {
	m := newMachine(t, 2)
	m.built()
	m.Remove(host.StateDir)
	m.WriteFile(step.UnitDir+"/srv.mount", "[Mount]\nWhat=/data\nWhere=/srv\nType=none\n")
	m.mount("8:1", "/dev/sda1", "/srv")
	m.leaves("ok")
	if table := m.Text(mountTable); !strings.Contains(table, "/srv") || strings.Contains(table, "md127") {
		t.Errorf("mounted: %s", table)
	}
}

func TestLeavingConverges(t *testing.T) {
	converges(t, func(m *machine) step.Planner {
		m.built()
		m.podMounts()
		return Leave{}
	})
}

func TestLeavingSparesPodmansMountsAndTellsOfWipedScratchSpace(t *testing.T) {
	m := newMachine(t, 2)
	m.mount("0:60", "overlay", "/var/lib/containers/storage/overlay/x/merged")
	m.WriteFile(fstabPath, wipedMark+"/dev/md0 /mnt/localdisk xfs defaults\n")
	m.contains(strings.Join(m.PassOne(Leave{}).Notes, "\n"), "/mnt/localdisk was wiped")
	m.never("umount")
}
