package storage

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/test/standin/kubelet"
)

const ownMark = "/mnt/nvme/.okenode.json"

// credential writes one as kubelet does: behind a link that holds only where the directory is bound.
func (m *machine) credential(cluster byte, node string) {
	const home, dated = "/mnt/nvme", "/kubelet/pki/kubelet-client-2026-01-01.pem"
	m.WriteFile(home+dated, certificateOf(m.t, cluster, "system:node:"+node))
	m.WriteLink(home+"/kubelet/pki/kubelet-client-current.pem", "/var/lib"+dated)
	m.WriteFile("/proc/net/fib_trie", "|-- 10.0.1.9\n   /32 host LOCAL\n")
}

// setAside expects the credential to be kept, either where it was or beside it.
func (m *machine) setAside(want bool) {
	m.t.Helper()
	if aside, kept := m.Exists("/mnt/nvme/kubelet.set-aside/pki"), m.Exists("/mnt/nvme/kubelet/pki/kubelet-client-2026-01-01.pem"); aside != want || kept == want {
		m.t.Errorf("set aside: %v, want %v; in place: %v", aside, want, kept)
	}
}

func TestCredentialIsSetAsideOnlyIfItIsAnotherNodes(t *testing.T) {
	marked := func(m *machine) { m.built(); m.credential(0, "10.0.1.9"); m.newBootVolume() }
	unmarked := func(cluster byte, node string) func(*machine) {
		return func(m *machine) {
			m.has(layouts["Oracle md0"], false)
			m.step.Settings.Existing = existingAdopt
			m.credential(cluster, node)
		}
	}
	working := func(m *machine) { m.built(); m.joined("active"); m.credential(0, "10.0.1.9") }
	otherInstance := func(m *machine) { m.step.Instance.ID = "instance-2" }
	otherCA := func(m *machine) { m.step.Cluster.CA = certificateOf(m.t, 1, "ca") }
	type steps = []func(*machine)
	for name, c := range map[string]struct {
		steps steps
		aside bool
		note  string
	}{
		"new boot volume":  {steps{marked}, false, "from an earlier boot volume"},
		"older image":      {steps{marked, func(m *machine) { m.step.Cluster.KubernetesVersion = "1.33.4" }}, false, "it ran Kubernetes 1.34.3"},
		"renewed CA":       {steps{marked, func(m *machine) { m.step.Cluster.CA = certificate(m.t, "renewed") }}, false, "from an earlier boot volume"},
		"instance unknown": {steps{marked, func(m *machine) { m.step.Instance.ID = "" }}, false, "from an earlier boot volume"},
		"recycled host":    {steps{marked, otherInstance}, true, "instance-1, which had this host before"},
		"recycled cluster": {steps{marked, otherInstance, otherCA}, true, "instance-1, in another cluster"},
		"other cluster":    {steps{marked, otherCA}, true, "last used in another cluster"},
		"renamed":          {steps{marked, func(m *machine) { m.step.NodeName = "gpu-1" }}, true, "by the node 10.0.1.9"},
		"already bound":    {steps{working, otherInstance}, true, "instance-1"},

		"unmarked, own":             {steps{unmarked(0, "10.0.1.9")}, false, "from an earlier boot volume"},
		"unmarked, other node":      {steps{unmarked(0, "10.0.1.5")}, true, "by the node 10.0.1.5"},
		"unmarked, other cluster":   {steps{unmarked(1, "10.0.1.9")}, true, "another cluster"},
		"joined on the boot volume": {steps{unmarked(0, "10.0.1.5"), func(m *machine) { m.joined("inactive") }}, true, "by the node 10.0.1.5"},

		"mistaken config": {steps{working, otherCA}, false, ""},
		"mistaken config at boot": {steps{working, otherCA, func(m *machine) {
			m.rebooted()
			m.Remove(kubeletDir)
		}}, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			for _, do := range c.steps {
				do(m)
			}
			res := m.pass()
			m.expect(res, "ok")
			m.setAside(c.aside)
			m.contains(strings.Join(res.Notes, "\n"), c.note)
			m.neverFormatted()
			m.leftAlone("ok")
		})
	}
}

func TestMarkThatCannotBeReadMovesNothing(t *testing.T) {
	for content, words := range map[string]string{"{": "is damaged", `{"version": 2}`: "install the newer okenode"} {
		m := newMachine(t, 2)
		m.built()
		m.WriteFile(ownMark, content)
		m.leftAlone("unknown CannotPlan", words)
	}
}

func TestSettingAsideConverges(t *testing.T) {
	converges(t, func(m *machine) step.Planner {
		m.built()
		m.credential(1, "10.0.1.5")
		m.newBootVolume()
		m.step.Instance.ID = "instance-2"
		return m.step
	})
}

// released is a working node with the files that the first release wrote on building its array.
func (m *machine) released() (files map[string]string) {
	data, err := os.ReadFile("testdata/first-release.json")
	must(m.t, err)
	must(m.t, json.Unmarshal(data, &files))
	for name, content := range files {
		m.WriteFile(name, content)
	}
	m.WriteLink(step.UnitDir+"/local-fs.target.wants/mnt-nvme.mount", step.UnitDir+"/mnt-nvme.mount")
	record, err := disk.RecordFile.Load(m.Host.Host)
	must(m.t, err)
	m.superblocks(record.UUID, "any:okenode", m.disks...)
	m.assembled("md127", "raid0", "clean", m.disks...)
	m.holds("md127", "xfs", strings.TrimPrefix(m.unit("mnt-nvme.mount")["What"], "/dev/disk/by-uuid/"), label)
	for _, dir := range append([]string{"/mnt/nvme"}, Targets...) {
		m.startMount(m.unit(mountUnit(dir)))
	}
	m.joined("active")
	m.credential(0, "10.0.1.9")
	must(m.t, m.Reload(m.t.Context()))
	m.Calls = nil
	return files
}

func TestWhatTheFirstReleaseWroteOpensWhole(t *testing.T) {
	// That release kept the mark of whichever instance had the host first.
	for _, instance := range []string{"instance-1", "instance-2"} {
		m := newMachine(t, 2)
		files := m.released()
		m.step.Instance.ID = instance
		m.expect(m.pass(), "ok", "RAID0 over 2 disks")
		m.never("systemctl", "update-initramfs", "cp", "mdadm")
		m.setAside(false)
		for name, content := range files {
			if name == ownMark { // it gains a field
				m.contains(m.Text(name), strings.TrimSuffix(strings.Replace(content, "instance-1", instance, 1), "\n}\n"))
			} else {
				m.reads(name, content)
			}
		}
		m.expect(m.PassOne(Leave{}), "ok")
		m.reads(mountTable, rootMount)
	}
}

func TestMarkOfTheFirstReleaseTellsARecycledHost(t *testing.T) {
	for instance, aside := range map[string]bool{"instance-1": false, "instance-2": true} {
		m := newMachine(t, 2)
		m.released()
		m.newBootVolume()
		m.step.Instance.ID = instance
		m.expect(m.pass(), "ok")
		m.setAside(aside)
		m.neverFormatted()
	}
}

func TestABundleHasTheCertificateOnTheArrayAndNotItsKey(t *testing.T) {
	m := newMachine(t, 2)
	m.expect(m.pass(), "ok")
	m.WriteFile("/mnt/nvme/kubelet/pki/kubelet-client-current.pem", kubelet.Certificate(t, "system:node:a")+"-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\n")
	recorder := host.Record(m.Host.Host)
	if node := m.step.ownArray().certificate(recorder).Node; node != "a" {
		t.Errorf("the certificate is for %q", node)
	}
	files, _ := recorder.Recording()
	for name, content := range files {
		if strings.Contains(string(content), "PRIVATE KEY") {
			t.Errorf("%s has the key", name)
		}
	}
}
