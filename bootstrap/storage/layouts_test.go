package storage

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

const (
	slurmUUID   = "99999999-2222-3333-4444-555555555555"
	systemLines = "LABEL=cloudimg-rootfs / ext4 defaults,nofail 0 1\nnone /dev/shm tmpfs defaults 0 0\n"
)

// layout is how another tool leaves the disks.
type layout struct {
	make func(*machine)
	// device holds the filesystem, which belongs at point. The node's directories belong in home.
	device, point, home, words string
}

var layouts = map[string]layout{
	"RAID10":     {func(m *machine) { m.slurmRAID("md0", "raid10") }, "md0", slurmPoint, slurmPoint + privateHome, "xfs on the RAID10 array md0"},
	"RAID0":      {func(m *machine) { m.slurmRAID("md127", "raid0") }, "md127", slurmPoint, slurmPoint + privateHome, "xfs on the RAID0 array md127"},
	"LVM":        {(*machine).slurmLVM, "dm-0", slurmPoint, slurmPoint + privateHome, "xfs on the LVM volume vg_nvmes-lv_nvmes"},
	"partitions": {(*machine).slurmPartitions, "nvme0n1p1", slurmPoint, slurmPoint + privateHome, "xfs locscratch0 on the partition nvme0n1p1"},
	"Oracle md0": {func(m *machine) { m.oracleArray("md0") }, "md0", "/mnt/nvme", "/mnt/nvme", "ext4 on the RAID0 array md0"},
	"Oracle 126": {func(m *machine) { m.oracleArray("md126") }, "md126", "/mnt/nvme", "/mnt/nvme", "ext4 on the RAID0 array md126"},
}

func (m *machine) slurmRAID(md, level string) {
	m.slurmArray(md, m.disks...)
	m.WriteFile("/sys/block/"+md+"/md/level", level)
	m.WriteFile("/sys/block/"+md+"/md/uuid", slurmUUID)
	m.WriteFile(mdadmConf, otherEntry)
	m.WriteFile(fstabPath, systemLines+"/dev/md0 /mnt/localdisk xfs defaults,nofail 0 0\n")
}

func (m *machine) slurmLVM() {
	for _, d := range m.disks {
		m.holds(d, disk.LVMMember, "pv-"+d, "")
	}
	m.logicalVolume()
	m.holds("dm-0", "xfs", "theirs", "")
	m.WriteLink("/dev/vg_nvmes/lv_nvmes", "../dm-0")
	m.WriteFile(fstabPath, systemLines+"/dev/vg_nvmes/lv_nvmes /mnt/localdisk xfs defaults 0 0\n")
}

func (m *machine) logicalVolume() {
	for name, value := range map[string]string{"dev": "252:0", "dm/name": "vg_nvmes-lv_nvmes", "dm/uuid": "LVM-x"} {
		m.WriteFile("/sys/block/dm-0/"+name, value)
	}
	for _, d := range m.disks {
		m.WriteFile("/sys/block/"+d+"/holders/dm-0", "")
		m.WriteFile("/sys/block/dm-0/slaves/"+d, "")
	}
	m.node("dm-0", "")
}

func (m *machine) slurmPartitions() {
	for i, d := range m.disks {
		m.holds(d, "gpt", "", "")
		m.WriteFile(fmt.Sprint("/run/udev/data/b259:", i), "E:ID_PART_TABLE_UUID=table-"+d+"\n")
		m.WriteFile("/sys/block/"+d+"/"+d+"p1/dev", fmt.Sprint("259:1", i))
		m.node(d+"p1", "")
		m.holds(d+"p1", "xfs", "theirs"+strings.Repeat("-too", i), fmt.Sprint("locscratch", i))
	}
	m.WriteFile(fstabPath, systemLines+"LABEL=locscratch0 /mnt/localdisk xfs defaults 0 0\nLABEL=locscratch1 /mnt/localdisk1 xfs defaults 0 0\n")
}

func (m *machine) oracleArray(md string) {
	m.superblocks(slurmUUID, "oldhost:0", m.disks...)
	m.assembled(md, "raid0", "clean", m.disks...)
	m.holds(md, "ext4", "theirs", "")
	m.WriteFile(mdadmConf, "ARRAY /dev/md/0 level=raid0 UUID="+mdUUID(slurmUUID)+"\n   devices=/dev/nvme0n1,/dev/nvme1n1\n")
	m.WriteFile(fstabPath, systemLines)
}

// has gives the machine a layout with a file on it. Slurm's scratch space is open to all.
func (m *machine) has(l layout, mounted bool) {
	l.make(m)
	m.WriteFile(l.point+"/results/data", "precious")
	if l.point == slurmPoint {
		must(m.t, os.Chmod(m.Path(l.point), 0o777|fs.ModeSetgid))
	}
	if mounted {
		m.mountDevice(l.device, l.point)
	}
}

func (m *machine) adopts(name string) {
	m.has(layouts[name], true)
	m.step.Settings.Existing = existingAdopt
}

func eachLayout(t *testing.T, test func(m *machine, l layout, mounted bool)) {
	for name, l := range layouts {
		for _, mounted := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " mounted ", mounted), func(t *testing.T) {
				m := newMachine(t, 2)
				m.has(l, mounted)
				test(m, l, mounted)
			})
		}
	}
}

func (m *machine) opens(program, file string) {
	m.WriteFile("/proc/7/comm", program)
	m.WriteLink("/proc/7/fd/3", file)
}

func TestExistingDataIsDescribedAndRefusedOrLeftAlone(t *testing.T) {
	eachLayout(t, func(m *machine, l layout, mounted bool) {
		verdict, where := "blocked DiskInUse", "not mounted"
		if mounted {
			m.opens("job", l.point+"/results/data")
			where = "mounted at " + l.point + ", in use by job (pid 7)"
		} else if l.device == "nvme0n1p1" {
			verdict = "blocked DiskHasData"
		}
		m.leftAlone(verdict, l.words, where, "--existing-disks adopt", "--wipe S00@")
		m.step.Settings.Existing = existingLeave
		m.leftAlone("skipped DisksLeftAlone", l.words, where)
	})
}

func TestAdoptionKeepsPathLevelDataAndModes(t *testing.T) {
	eachLayout(t, func(m *machine, l layout, _ bool) {
		before := m.Tree()
		m.step.Settings.Existing = existingAdopt
		m.expect(m.pass(), "ok", "adopted: "+l.words, "mounted at "+l.point)
		m.neverFormatted()
		m.never("mdadm --stop", "dmsetup")
		after := m.Tree()
		for name, was := range before {
			if (host.Under(name, l.point) || host.Under(name, probed[:len(probed)-1])) && after[name] != was {
				m.t.Errorf("%s is %q, and was %q", name, after[name], was)
			}
		}
		m.contains(m.Text(step.UnitDir+"/"+mountUnit(l.point)), "What=/dev/disk/by-uuid/theirs\n", "nofail")
		m.contains(m.Text(step.UnitDir+"/var-lib-kubelet.mount"), "What="+l.home+"/kubelet\n")
		if got := disk.Mounts(disk.Look(m.Host.Host)); got.State != "ok" {
			m.t.Errorf("%+v", got)
		}

		m.step.Settings.Existing = "refuse" // what the node already lives on stays its own
		m.leftAlone("ok")
		m.rebooted()
		m.expect(m.pass(), "ok", "mounted at "+l.point)
	})
}

func TestStoppedVolumesAreStartedOnlyToBeAdopted(t *testing.T) {
	for name, start := range map[string]string{"RAID0": "mdadm --assemble /dev/md0 --uuid=" + mdUUID(slurmUUID), "LVM": "vgchange"} {
		m := newMachine(t, 2)
		m.has(layouts[name], false)
		m.deactivate(layouts[name].device)
		m.leftAlone("blocked DiskHasData")
		m.step.Settings.Existing = existingAdopt
		m.expect(m.pass(), "ok", "mounted at /mnt/localdisk")
		m.ran(start)
		m.neverFormatted()
	}
}

func TestNodeDirectoriesAreOutOfUsersReach(t *testing.T) {
	m := newMachine(t, 2)
	m.adopts("RAID10")
	m.built()
	m.lists(slurmPoint, ".okenode", "results")
	m.contains(strings.Join(m.Changing, "\n"), "chattr +i /mnt/localdisk/.okenode\ncp ")
	for _, dir := range []string{"/.okenode", privateHome} {
		if got := m.Tree()[slurmPoint+dir]; got != "drwx------ " {
			t.Errorf("%s is %q", dir, got)
		}
	}

	m = newMachine(t, 2)
	m.adopts("Oracle md0")
	must(t, os.Chmod(m.Path("/mnt/nvme"), 0o777))
	m.built()
	m.lists("/mnt/nvme", ".okenode", "results")
}

// A unit that names a user's directory would have the next boot bind it.
func TestHomeThatAUserCouldReachGetsNoUnit(t *testing.T) {
	for name, plant := range map[string]func(*machine){
		"open directory": func(m *machine) { m.WriteFile(slurmPoint+privateHome+"/kubelet/", "") },
		"link": func(m *machine) {
			must(m.t, os.Mkdir(m.Path("/private"), 0o700))
			m.WriteLink(slurmPoint+"/.okenode", "/private")
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.adopts("RAID10")
			plant(m)
			m.leftAlone("blocked HomeExposed", "/mnt/localdisk/.okenode is not root's alone")

			m = newMachine(t, 2)
			m.adopts("RAID10")
			m.expect(m.racing("keep", func() { plant(m) }), "blocked HomeExposed")
			m.never("chattr", "cp", "systemctl start var-")
		})
	}
}

func TestUsersDirectoryIsNotTakenForOracles(t *testing.T) {
	m := newMachine(t, 2)
	m.oracleArray("md0")
	m.mountDevice("md0", oraclePoint)
	m.step.Settings.Existing = existingAdopt
	m.WriteFile(oraclePoint+"/pods/results", "a user's")
	must(t, os.Chmod(m.Path(oraclePoint+"/pods"), 0o777))
	m.leftAlone("blocked HomeExposed", "/mnt/nvme/pods")
}

// Scratch space is often purged by access time, so noatime would cost files that are still read.
func TestAdoptionKeepsMountOptionsAndNeverHoldsUpABoot(t *testing.T) {
	for _, c := range []struct{ before, after, options string }{
		{"xfs defaults 0 0\n", "xfs defaults,nofail 0 0\n", "defaults,nofail"},
		{"xfs\tprjquota,x-a\t0 0 # ours\r\n", "xfs\tprjquota,x-a,nofail\t0 0 # ours\r\n", "prjquota,nofail"},
		{"xfs", "xfs nofail", "defaults,nofail"},
		{"xfs nofail\n/mnt/localdisk/docker /var/lib/docker none bind", "xfs nofail\n/mnt/localdisk/docker /var/lib/docker none bind,nofail", "defaults,nofail"},
	} {
		const other, entry = "LABEL=locscratch1 /mnt/localdisk1 xfs defaults", "\nUUID=theirs /mnt/localdisk "
		m := newMachine(t, 2)
		m.adopts("partitions")
		m.WriteFile(fstabPath, systemLines+other+entry+c.before)
		m.built()
		m.reads(fstabPath, systemLines+other+",nofail"+entry+c.after)
		m.contains(m.Text(step.UnitDir+"/mnt-localdisk.mount"), "Options="+c.options)
	}
}

func TestAdoptedArrayKeepsItsNameAndLosesItsDeviceList(t *testing.T) {
	id := "UUID=" + mdUUID(slurmUUID) + "\n"
	verbose := "ARRAY /dev/md/0 " + id + "   devices=/dev/nvme0n1,/dev/nvme1n1\n"
	for before, after := range map[string]string{
		otherEntry:                   otherEntry,
		verbose + oldEntry + verbose: oldEntry + "ARRAY /dev/md/0 " + id,
		oldEntry:                     oldEntry + "ARRAY " + id, // a new name would break /dev/md0 in fstab
	} {
		m := newMachine(t, 2)
		m.adopts("RAID10")
		m.WriteFile(mdadmConf, before)
		m.built()
		m.reads(mdadmConf, after)
		if rebuilt := m.Exists("/boot/initrd.img"); rebuilt != strings.Contains(before, "devices=") {
			t.Errorf("%q: rebuilt the initramfs: %v", before, rebuilt)
		}
	}
}

func TestTroubleWithAnAdoptedVolumeWritesNothing(t *testing.T) {
	later := func(happen func(*machine)) func(*machine) {
		return func(m *machine) { m.built(); m.rebooted(); happen(m) }
	}
	for name, c := range map[string]struct {
		layout         string
		setup          func(*machine)
		verdict, words string
	}{
		"other filesystem": {"RAID10", func(m *machine) { m.holds("md0", "btrfs", "x", "") }, "blocked NotAdoptable", "btrfs"},
		"system directory": {"RAID10", func(m *machine) { m.rebooted(); m.mountDevice("md0", "/home") }, "blocked NotAdoptable", "mounted at /home"},
		"no one choice": {"partitions", func(m *machine) {
			m.rebooted()
			m.WriteFile(fstabPath, "LABEL=locscratch0 /a xfs\nLABEL=locscratch1 /b xfs\n")
		}, "blocked NotAdoptable", "storage.mountPoint"},
		"failed probe":    {"RAID10", func(m *machine) { m.On("wipefs --no-act --json --output DEVICE,TYPE,UUID,LABEL /dev/md0", failing) }, "unknown CannotPlan", "I/O error"},
		"superblock lost": {"RAID10", later(func(m *machine) { m.Remove(probed + "md0") }), "blocked NotAdoptable", "no known filesystem"},
		"stripe missing":  {"RAID0", later(func(m *machine) { m.stopArray(); m.unplug("nvme1n1") }), "blocked ArrayIncomplete", "missing: S01"},
		"extent missing":  {"LVM", later(func(m *machine) { m.deactivate("dm-0"); m.unplug("nvme1n1") }), "blocked ArrayIncomplete", "missing: S01"},
		"disk missing":    {"partitions", later(func(m *machine) { m.unplug("nvme0n1"); m.justBooted() }), "waiting ArrayIncomplete", "missing: S00"},
		"mirror missing":  {"RAID10", func(m *machine) { m.built(); m.unplug("nvme1n1") }, "warning ArrayDegraded", "missing: S01"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.adopts(c.layout)
			c.setup(m)
			m.leftAlone(c.verdict, c.words)
		})
	}
}

var failing = fakehost.Exit(1, "I/O error")

func TestMirrorThatWasKickedOutIsNoArrayOfItsOwn(t *testing.T) {
	m := newMachine(t, 2)
	m.adopts("RAID10")
	m.Remove("/sys/block/nvme1n1/holders")
	m.expect(m.pass(), "warning ArrayDegraded")
	m.lists(slurmPoint+privateHome, ".okenode.json", "containers", "kubelet", "pods")
	m.never("mdadm")
}

func (m *machine) joinedByOracle() {
	m.has(layouts["Oracle 126"], true)
	m.joined("active")
	m.credential(0, "10.0.1.5")
	m.WriteFile("/proc/9/comm", "conmon\n")
	for _, b := range m.step.ownArray().binds("") {
		m.startMount(map[string]string{"What": b.source, "Where": b.target})
	}
}

func TestNodeOnOraclesArrayIsTakenOverWithNothingRestarted(t *testing.T) {
	m := newMachine(t, 2)
	m.joinedByOracle()
	m.expect(m.pass(), "ok", "adopted: ext4")
	m.never("systemctl", "cp", "chattr")
	m.lists("/mnt/nvme", ".okenode.json", "kubelet", "results")
	m.contains(m.Text(requirePath("kubelet.service")), "var-lib-kubelet.mount")
}

func TestNodeThatWorksWithoutTheDisksIsNotHeldUpByThem(t *testing.T) {
	for name, setup := range map[string]func(*machine){
		"unused data":      func(m *machine) { m.has(layouts["LVM"], true) },
		"other filesystem": func(m *machine) { m.joinedByOracle(); m.holds("md126", "btrfs", "x", "") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.joined("active")
			setup(m)
			m.leftAlone("warning TakenOver", "stay where they are")
		})
	}
}

func TestAdoptionConverges(t *testing.T) {
	for name, mounted := range map[string]bool{"RAID10": true, "partitions": false, "Oracle md0": false} {
		t.Run(name, func(t *testing.T) {
			converges(t, func(m *machine) step.Planner {
				m.has(layouts[name], mounted)
				m.step.Settings.Existing = existingAdopt
				return m.step
			})
		})
	}
}
