package storage

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

const (
	oldArray   = "11111111-2222-3333-4444-555555555555"
	oldEntry   = "ARRAY /dev/md/okenode UUID=11111111:22223333:44445555:55555555\n"
	otherEntry = "ARRAY /dev/md0 metadata=1.2 name=slurm:0\n   UUID=99999999:22223333:44445555:55555555\n"
	mdadmConf  = "/etc/mdadm/mdadm.conf"
	mountTable = "/proc/self/mountinfo"
	rootMount  = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
	// probed holds, by device, what the stand-in for wipefs prints.
	probed = "/stand-in/wipefs/"
)

// machine is a stand-in host whose replies leave in sysfs what the real programs leave there.
type machine struct {
	*fakehost.Host
	t    *testing.T
	step Step
	// disks are the kernel's names, in the order of the serials S00, S01 ...
	disks []string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// certificate is the same on every call, so that trees can be compared.
func certificate(t *testing.T, name string) string { return certificateOf(t, 0, name) }

// certificateOf signs with the key of a numbered cluster. The machine's own is 0.
func certificateOf(t *testing.T, cluster byte, name string) string {
	key := ed25519.NewKeyFromSeed(slices.Repeat([]byte{cluster}, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func newMachine(t *testing.T, disks int) *machine {
	m := &machine{t: t, Host: fakehost.New(t, map[string]string{
		"/sys/block/": "", mountTable: rootMount, "/proc/uptime": "900.0 1.0", mdadmConf: "HOMEHOST <system>\n", probed: "", "/dev/": "",
	})}
	m.step = Step{
		Settings: Settings{Level: "raid0", MountPoint: "/mnt/nvme"}, Shape: instance.Shape{Disks: disks}, Instance: instance.Instance{ID: "instance-1"},
		Cluster: cluster.Settings{CA: certificate(t, "ca"), KubernetesVersion: "1.34.3"}, Kubelet: cluster.Kubelet{Host: m.Host.Host},
	}
	for i := range disks {
		m.disks = append(m.disks, fmt.Sprintf("nvme%dn1", i))
		m.addDisk(i)
	}
	m.WriteProgram("/sbin/mdadm", "/sbin/mkfs.xfs", "/sbin/update-initramfs")
	m.On("wipefs --no-act ", m.wipefs)
	m.On("mdadm --examine ", fakehost.Say(fmt.Sprintf("MD_LEVEL=raid0\nMD_DEVICES=%d\n", disks)))
	m.onChange("mdadm --create ", func(argv []string) {
		id := uuidSeparators.Replace(flag(argv, "--uuid="))
		members := slices.DeleteFunc(slices.Clone(m.disks), func(name string) bool { return !slices.Contains(argv, "/dev/"+name) })
		m.superblocks(id[:8]+"-"+id[8:12]+"-"+id[12:16]+"-"+id[16:20]+"-"+id[20:], "any:okenode", members...)
		m.assembled("md127", flag(argv, "--level="), "clean", members...)
	})
	m.onChange("mdadm --assemble ", func([]string) { m.assembled("md127", "raid0", "clean", m.disks...) })
	m.onChange("mdadm --stop ", func(argv []string) { m.deactivate(path.Base(argv[2])) })
	m.onChange("mdadm --zero-superblock ", func(argv []string) { m.eraseSignatures(argv[2:]...) })
	m.onChange("mkfs.xfs ", func(argv []string) {
		device := path.Base(argv[len(argv)-1])
		m.node(device, "XFSB")
		m.holds(device, "xfs", flag(argv, "uuid="), label)
	})
	m.onChange("update-initramfs -u", func([]string) { m.WriteFile("/boot/initrd.img", m.Text(mdadmConf)) })
	m.onChange("systemctl start ", func(argv []string) { m.startMount(m.unit(argv[2])) })
	m.onChange("systemctl stop ", func(argv []string) { m.unmount(m.unit(argv[2])["Where"]) })
	m.onChange("umount ", func(argv []string) { m.unmount(argv[len(argv)-1]) })
	m.onChange("dmsetup remove --retry vg_nvmes-lv_nvmes", func([]string) { m.deactivate("dm-0") })
	m.On("pvs ", fakehost.Say("  vg_nvmes\n  vg_nvmes\n"))
	m.onChange("vgchange --activate y --activationmode complete vg_nvmes", func([]string) { m.logicalVolume() })
	m.onChange("fallocate --zero-range ", func(argv []string) { // the filesystems go, and the disk's own signature stays
		for _, pattern := range []string{"md*", "dm-*", path.Base(argv[len(argv)-1]) + "p*"} {
			m.removeAll(probed + pattern)
		}
	})
	m.onChange("wipefs --all ", func(argv []string) { m.eraseSignatures(argv[2:]...) })
	m.OnChange("cp ", m.real)
	for _, prefix := range []string{"udevadm trigger ", "chattr ", "mount --make-private "} {
		m.OnChange(prefix, fakehost.Say(""))
	}
	return m
}

func (m *machine) unit(name string) map[string]string {
	return host.Pairs(m.Text(step.UnitDir + "/" + name))
}

// startMount finds the device as systemd does: by the filesystem's UUID, or under a bind's source.
func (m *machine) startMount(unit map[string]string) {
	m.WriteFile(unit["Where"]+"/", "")
	if id, ok := strings.CutPrefix(unit["What"], "/dev/disk/by-uuid/"); ok {
		for _, file := range m.Glob(probed + "*") {
			if strings.Contains(m.Text(file), `"uuid":"`+id+`"`) {
				m.mountDevice(path.Base(file), unit["Where"])
			}
		}
		return
	}
	mounts, err := m.Mounts()
	must(m.t, err)
	for _, under := range mounts[1:] {
		if root, ok := strings.CutPrefix(unit["What"], under.Point+"/"); ok {
			m.mountPart(under.Device, under.Source, "/"+root, unit["Where"])
		}
	}
}

func (m *machine) mountDevice(name, point string) {
	dir := "/sys/block/" + name
	if whole, ok := strings.CutSuffix(name, "p1"); ok {
		dir = "/sys/block/" + whole + "/" + name
	}
	m.WriteFile(point+"/", "")
	m.mount(m.Text(dir+"/dev"), "/dev/"+name, point)
}

func (m *machine) unmount(point string) {
	rows := slices.DeleteFunc(strings.Split(m.Text(mountTable), "\n"), func(row string) bool { return strings.Fields(row)[4] == point })
	m.WriteFile(mountTable, strings.Join(rows, "\n")+"\n")
}

func (m *machine) removeAll(pattern string) {
	for _, name := range m.Glob(pattern) {
		m.Remove(name)
	}
}

func (m *machine) eraseSignatures(nodes ...string) {
	for _, node := range nodes {
		m.Remove(probed + path.Base(node))
		m.removeAll("/sys/block/" + path.Base(node) + "/nvme*p*")
	}
}

func (m *machine) deactivate(device string) {
	m.Remove("/sys/block/" + device)
	for _, d := range m.disks {
		m.Remove("/sys/block/" + d + "/holders/" + device)
	}
}

func (m *machine) onChange(prefix string, effect func(argv []string)) {
	m.OnChange(prefix, func(argv []string) (string, error) { effect(argv); return "", nil })
}

// real runs the program itself, on paths of the temporary root only.
func (m *machine) real(argv []string) (string, error) {
	if slices.ContainsFunc(argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "--") && !host.Under(arg, m.Root) }) {
		return "", fmt.Errorf("%q leaves the temporary root", argv)
	}
	out, err := exec.CommandContext(m.t.Context(), argv[0], argv[1:]...).CombinedOutput()
	return string(out), err
}

func flag(argv []string, prefix string) string {
	i := slices.IndexFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, prefix) })
	return strings.TrimPrefix(argv[i], prefix)
}

// lastFormatted returns the UUID that mkfs was last given.
func (m *machine) lastFormatted() string {
	for _, job := range slices.Backward(m.Jobs) {
		if job.Argv[0] == "mkfs.xfs" {
			return flag(job.Argv, "uuid=")
		}
	}
	return "nothing was formatted"
}

func (m *machine) wipefs(argv []string) (string, error) {
	var rows []string
	for _, arg := range argv {
		if name, ok := strings.CutPrefix(arg, "/dev/"); ok && m.Exists(probed+name) {
			rows = append(rows, m.Text(probed+name))
		}
	}
	return `{"signatures": [` + strings.Join(rows, ",") + "]}", nil
}

func (m *machine) node(name, start string) {
	m.WriteFile("/dev/"+name, start)
	must(m.t, os.Truncate(m.Path("/dev/"+name), 1<<20))
}

func (m *machine) addDisk(i int) {
	m.WriteFile("/sys/block/"+m.disks[i]+"/device/serial", fmt.Sprintf("S%02d   \n", i))
	m.WriteFile("/sys/block/"+m.disks[i]+"/dev", fmt.Sprint("259:", i))
	m.node(m.disks[i], "")
}

func (m *machine) holds(device, kind, id, name string) {
	row, err := json.Marshal(disk.Signature{Device: device, Type: kind, UUID: id, Label: name})
	must(m.t, err)
	m.WriteFile(probed+device, string(row))
}

func (m *machine) superblocks(id, name string, disks ...string) {
	for _, d := range disks {
		m.holds(d, "linux_raid_member", id, name)
	}
}

func (m *machine) assembled(md, level, state string, members ...string) {
	for name, value := range map[string]string{"dev": "9:" + md[2:], "md/level": level, "md/array_state": state, "md/raid_disks": fmt.Sprint(len(members))} {
		m.WriteFile("/sys/block/"+md+"/"+name, value)
	}
	for _, d := range members {
		m.WriteFile("/sys/block/"+d+"/holders/"+md, "")
		m.WriteFile("/sys/block/"+md+"/slaves/"+d, "")
	}
	m.node(md, "")
}

func (m *machine) stopArray() { m.deactivate("md127") }

func (m *machine) mount(number, source, point string) { m.mountPart(number, source, "/", point) }

func (m *machine) mountPart(number, source, root, point string) {
	m.WriteFile(mountTable, fmt.Sprintf("%s\n2 1 %s %s %s rw - xfs %s rw\n", m.Text(mountTable), number, root, point, source))
}

// ours gives the disks a running, formatted array that the boot volume knows nothing of.
func (m *machine) ours() {
	m.superblocks(oldArray, "oldhost:okenode", m.disks...)
	m.assembled("md127", "raid0", "clean", m.disks...)
	m.holds("md127", "xfs", "old-filesystem", label)
}

// built is a machine on which the step has run.
func (m *machine) built() {
	m.t.Helper()
	m.expect(m.pass(), "ok")
	m.Calls = nil
}

func (m *machine) rebooted() {
	m.WriteFile(mountTable, rootMount)
	for name := range m.Units {
		m.SetUnit(name, func(u *host.Unit) { u.State = "inactive" })
	}
}

func (m *machine) blanked() {
	m.rebooted()
	m.stopArray()
	m.Remove(probed)
	m.Remove("/mnt/nvme")
}

func (m *machine) joined(state string) {
	m.WriteFile(cluster.KubeletConfig, "{}")
	m.WriteFile("/var/lib/kubelet/pki/kubelet-client-current.pem", certificate(m.t, "system:node:a"))
	m.Units["crio.service"] = host.Unit{Loaded: true, Enabled: true, State: state}
	m.Units["kubelet.service"] = m.Units["crio.service"]
}

func (m *machine) pass() result.Result { return m.PassOne(m.step) }

func (m *machine) expect(res result.Result, verdict string, words ...string) {
	m.t.Helper()
	if got := strings.TrimSpace(string(res.State) + " " + res.Reason); got != verdict {
		m.t.Fatalf("got %s, want %s: %+v", got, verdict, res.Finding)
	}
	m.contains(res.Message+"\n"+res.Remedy, words...)
}

func (m *machine) contains(text string, words ...string) {
	m.t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			m.t.Errorf("%q is not in %q", word, text)
		}
	}
}

// leftAlone expects a pass that writes nothing.
func (m *machine) leftAlone(verdict string, words ...string) {
	m.t.Helper()
	m.Unchanged("the pass", func() { m.expect(m.pass(), verdict, words...) })
}

// ran expects the calls in this order, with any others between them.
func (m *machine) ran(prefixes ...string) {
	m.t.Helper()
	calls := m.Calls
	for _, prefix := range prefixes {
		i := slices.IndexFunc(calls, func(call string) bool { return strings.HasPrefix(call, prefix) })
		if i < 0 {
			m.t.Fatalf("%q is not in its place in %q", prefix, m.Calls)
		}
		calls = calls[i+1:]
	}
}

func (m *machine) reads(file, want string) {
	m.t.Helper()
	if got, err := m.Read(file); string(got) != want {
		m.t.Errorf("%s reads %q, want %q: %v", file, got, want, err)
	}
}

// converges runs the test of every step on the machines that setup prepares.
func converges(t *testing.T, setup func(*machine) step.Planner) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		m := newMachine(t, 2)
		m.Volatile = []string{"/dev"} // large, and written by the replies alone
		planner := setup(m)
		return m.Host, func() step.Planner { return planner }
	})
}

func (m *machine) never(prefixes ...string) {
	m.t.Helper()
	for _, prefix := range prefixes {
		if calls := m.Called(prefix); len(calls) > 0 {
			m.t.Errorf("ran %q", calls)
		}
	}
}

func (m *machine) neverFormatted() {
	m.t.Helper()
	m.never("mkfs", "mdadm --create", "mdadm --zero", "wipefs --all", "fallocate")
}

// racing has something happen between the plan and its change that starts with the summary.
func (m *machine) racing(summary string, happen func()) result.Result {
	r := m.Runner(step.Step{Name: "storage", Planner: m.step})
	r.Progress = func(res result.Result) {
		if res.State == result.Running && strings.HasPrefix(res.Message, summary) {
			happen()
		}
	}
	return r.Pass(m.t.Context())[0]
}

// interrupted has one pass fail in a program, which leaves what partly does.
func (m *machine) interrupted(prefix string, partly func(argv []string)) {
	m.t.Helper()
	m.Once(prefix, func(argv []string) (string, error) {
		partly(argv)
		return fakehost.Exit(137, "killed")(argv)
	})
	m.expect(m.pass(), "failed ChangeFailed", "killed")
	m.Calls = nil
}
