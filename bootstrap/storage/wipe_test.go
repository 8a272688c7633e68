package storage

import (
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// consents agrees to a wipe of what the disks hold now, and gives the machine a cluster that answers.
func (m *machine) consents() {
	found, err := m.step.survey(m.t.Context(), m.Host.Host)
	must(m.t, err)
	m.step.Settings.Wipe = nil
	for _, d := range m.step.disksWithData(found) {
		m.step.Settings.Wipe = append(m.step.Settings.Wipe, found.consent(d))
	}
	server := httptest.NewTLSServer(http.NotFoundHandler())
	m.t.Cleanup(server.Close)
	c, address := &m.step.Cluster, server.Listener.Addr().(*net.TCPAddr)
	c.Endpoint, c.Port, c.BootstrapPort = address.IP.String(), address.Port, address.Port
	c.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func (m *machine) newBootVolume() {
	m.rebooted()
	for _, dir := range []string{host.StateDir, "/etc/systemd", "/etc/kubernetes", fstabPath, mdadmConf, kubeletDir} {
		m.Remove(dir)
	}
	clear(m.Units)
	m.Calls = nil
}

func TestWipeWaitsForAnUnmountAndRetiresOldEntriesFirst(t *testing.T) {
	eachLayout(t, func(m *machine, l layout, mounted bool) {
		m.consents()
		if mounted {
			m.leftAlone("blocked DiskInUse", l.device+" is mounted at "+l.point)
			m.unmount(l.point)
		}
		m.expect(m.racing("wipe", func() {
			if left := regexp.MustCompile(`(?m)^# wiped by okenode: .*\n`).ReplaceAllString(m.Text(fstabPath)+"\n", ""); left != systemLines {
				m.t.Errorf("fstab still has %q", left)
			}
			if entries := m.Text(mdadmConf) + m.Text("/boot/initrd.img"); strings.Contains(entries, "ARRAY") {
				m.t.Errorf("mdadm still knows %q", entries)
			}
		}), "ok", "RAID0 over 2 disks")
		m.ran("fallocate", "fallocate", "wipefs --all /dev/nvme0n1 /dev/nvme1n1", "mdadm --create", "mkfs.xfs -K")
		m.leftAlone("ok")
	})
}

func TestRefusalShowsTheConsentThatWipes(t *testing.T) {
	m := newMachine(t, 2)
	m.has(layouts["partitions"], false)
	remedy, fstab := m.pass().Remedy, m.Text(fstabPath)
	m.consents()
	m.contains(remedy, "`--wipe "+strings.Join(m.step.Settings.Wipe, ",")+"`")
	m.built()
	m.reads(step.BackupDir+fstabPath, fstab+"\n")
}

func TestConsentNamesADiskAndItsData(t *testing.T) {
	for text, want := range map[string]string{"S00@0A1b2c3d": "S00@0a1b2c3d", "S00": "", "all": "", "@0a1b2c3d": "", "S00@0a1b": "", "S00@0a1b2c3d,S01@0a1b2c3d": ""} {
		if got, err := ParseConsent(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestNothingIsWipedWhileAnythingStandsAgainstIt(t *testing.T) {
	only := func(m *machine) { m.step.Settings.Disks = []string{"S00"} }
	for name, c := range map[string]struct {
		layout         string
		setup          func(*machine)
		verdict, words string
	}{
		"one disk named":   {"RAID10", func(m *machine) { m.step.Settings.Wipe = m.step.Settings.Wipe[:1] }, "blocked WipeNotCovered", "S01"},
		"another machine":  {"RAID10", func(m *machine) { m.step.Settings.Wipe = []string{"S99" + m.step.Settings.Wipe[0][3:]} }, "blocked DiskInUse", "hold data"},
		"newer array":      {"RAID10", func(m *machine) { m.superblocks(oldArray, "slurm:0", m.disks...) }, "blocked DiskInUse", "hold data"},
		"newer filesystem": {"partitions", func(m *machine) { m.holds("nvme1n1p1", "xfs", "newer", "") }, "blocked WipeNotCovered", "S01"},
		"only bound":       {"RAID10", func(m *machine) { m.mountPart("9:0", "/dev/md0", "/a", "/data") }, "blocked DiskInUse", "mounted at /data"},
		"open":             {"LVM", func(m *machine) { m.opens("fio", "/dev/dm-0") }, "blocked DiskInUse", "fio (pid 7) has /dev/dm-0 open"},
		"swap":             {"partitions", func(m *machine) { m.WriteFile("/proc/swaps", "/dev/nvme1n1p1 partition\n") }, "blocked DiskInUse", "is swap"},
		"encrypted":        {"LVM", func(m *machine) { m.WriteFile("/sys/block/dm-0/dm/uuid", "CRYPT-x") }, "blocked DiskInUse", "is mapped onto"},
		"Slurm at work": {"RAID10", func(m *machine) {
			m.mountDevice("md0", slurmPoint)
			m.WriteFile("/proc/8/comm", "slurmd")
		}, "waiting DiskInUse", "mounted at"},
		"volume goes on":         {"LVM", only, "blocked DiskInUse", "also lies on nvme1n1"},
		"stopped volume goes on": {"LVM", func(m *machine) { only(m); m.deactivate("dm-0") }, "blocked DiskInUse", "may also include S01"},
		"stopped array goes on":  {"RAID0", func(m *machine) { only(m); m.stopArray() }, "blocked DiskInUse", "also includes S01"},
		"disk missing":           {"partitions", func(m *machine) { m.unplug("nvme1n1") }, "blocked DisksMissing", "1 of the 2"},
		"no mkfs":                {"RAID10", func(m *machine) { m.Remove("/sbin/mkfs.xfs") }, "failed ToolMissing", "mkfs.xfs"},
		"wrong cluster":          {"RAID10", func(m *machine) { m.step.Cluster.CA = certificate(m.t, "ca") }, "blocked WrongCA", "not signed"},
		"failed probe":           {"RAID10", func(m *machine) { m.On("wipefs", failing) }, "unknown CannotPlan", "I/O error"},
		"directory taken":        {"RAID10", func(m *machine) { m.mount("8:16", "/dev/sdb", kubeletDir) }, "blocked MountPointTaken", "/dev/sdb"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.has(layouts[c.layout], false)
			m.consents()
			c.setup(m)
			m.leftAlone(c.verdict, c.words)
		})
	}
}

func TestDisksThatChangeAfterThePlanAreNotWiped(t *testing.T) {
	for name, happen := range map[string]func(*machine){
		"mounted":    func(m *machine) { m.mountDevice("md0", slurmPoint) },
		"other data": func(m *machine) { m.superblocks(oldArray, "slurm:0", "nvme1n1") },
		"swapped":    func(m *machine) { m.WriteFile("/sys/block/nvme1n1/device/serial", "S99") },
		"stop fails": func(m *machine) { m.On("mdadm --stop", failing) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.has(layouts["RAID10"], false)
			m.consents()
			m.expect(m.racing("wipe", func() { happen(m) }), "failed ChangeFailed")
			m.neverFormatted()
		})
	}
}

func TestConsentIsSpentOnce(t *testing.T) {
	for name, setup := range map[string]func(*machine){
		"on Slurm's array": func(m *machine) { m.has(layouts["RAID10"], false) },
		// Within one boot, the new array must not come out as the one that the consent names.
		"on okenode's array": func(m *machine) { m.built(); m.rebooted() },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			setup(m)
			m.consents()
			m.built()
			m.newBootVolume()
			m.expect(m.pass(), "ok")
			m.neverFormatted()

			m.blanked()
			m.slurmPartitions()
			m.leftAlone("blocked DiskHasData")
			m.contains(strings.Join(m.pass().Notes, "\n"), "storage.wipe has been used already")
		})
	}
}

func TestWipeRetiresNoEntryOfAnotherFilesystem(t *testing.T) {
	m := newMachine(t, 2)
	m.slurmPartitions()
	m.holds("nvme0n1p1", "ext4", "a-copy", "cloudimg-rootfs")
	m.holds("nvme1n1p1", "swap", "old-swap", "")
	kept := systemLines + "/srv/a /srv/b none bind\n"
	m.WriteFile(fstabPath, kept+"UUID=old-swap none swap sw\nUUID=a-copy /old ext4 defaults\n/old/c /c none bind\n")
	m.consents()
	m.built()
	const mark = "# wiped by okenode: "
	m.reads(fstabPath, kept+mark+"UUID=old-swap none swap sw\n"+mark+"UUID=a-copy /old ext4 defaults\n"+mark+"/old/c /c none bind\n")
}

func TestWipeClearsMembersThatNoArrayCanUse(t *testing.T) {
	m := newMachine(t, 2)
	m.superblocks(oldArray, "any:okenode", "nvme0n1")
	m.assembled("md127", "", "inactive", "nvme0n1")
	m.leftAlone("blocked ArrayIncomplete", "--wipe S00@")
	m.consents()
	m.expect(m.pass(), "ok")
	m.ran("mdadm --stop /dev/md127", "wipefs --all /dev/nvme0n1", "mdadm --create")
}

func TestInterruptedWipeIsFinishedUnlessThereIsNewData(t *testing.T) {
	for name, c := range map[string]struct {
		partly  func(*machine)
		verdict string
	}{
		"filesystems gone": {func(*machine) {}, "ok"},
		"one disk done":    {func(m *machine) { m.eraseSignatures("nvme0n1") }, "ok"},
		"half a table":     {func(m *machine) { m.Remove("/run/udev") }, "ok"},
		"new data":         {func(m *machine) { m.holds("nvme1n1p1", "xfs", "newer", "") }, "blocked WipeNotCovered"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.slurmPartitions()
			m.consents()
			m.interrupted("wipefs --all", func([]string) { c.partly(m) })
			m.expect(m.pass(), c.verdict)
			if done := c.verdict == "ok"; m.Exists(wipeFile.Path) == done || (len(m.Called("wipefs --all")) > 0) != done {
				t.Errorf("ran %q, and remembers %q", m.Calls, m.Text(wipeFile.Path))
			}
		})
	}
}

func TestWipeConverges(t *testing.T) {
	for _, name := range []string{"RAID10", "partitions"} {
		t.Run(name, func(t *testing.T) {
			converges(t, func(m *machine) step.Planner {
				m.has(layouts[name], false)
				m.consents()
				return m.step
			})
		})
	}
}

func TestNothingIsWipedBesideADiskThatCannotJoinTheArray(t *testing.T) {
	for verdict, happen := range map[string]func(*machine){
		"blocked DiskUnreadable": func(m *machine) { must(m.t, os.Truncate(m.Path("/dev/nvme1n1"), 512)) },
		"blocked DiskInUse":      func(m *machine) { m.opens("fio", "/dev/nvme1n1") },
	} {
		consented := func() *machine {
			m := newMachine(t, 2)
			m.holds("nvme0n1", "ext4", "theirs", "")
			m.consents()
			return m
		}
		m := consented()
		happen(m)
		m.leftAlone(verdict, "S01")

		late := consented()
		late.expect(late.racing("wipe", func() { happen(late) }), "failed ChangeFailed", "S01")
		late.neverFormatted()
	}
}
