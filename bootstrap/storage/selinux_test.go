package storage

import (
	"slices"
	"testing"

	"okenode/test/fakehost"
)

func TestSELinuxLabelsComeBeforeTheBinds(t *testing.T) {
	m := newMachine(t, 2)
	m.WriteFile("/sys/fs/selinux/enforce", "1")
	m.WriteFile("/etc/selinux/config", "SELINUX=enforcing\nSELINUXTYPE=targeted\n")
	m.WriteFile("/etc/selinux/targeted/contexts/files/file_contexts.subs", "/mnt/nvme/pods /var/log/pods\n")
	for _, program := range []string{"semanage ", "restorecon ", "matchpathcon "} {
		m.OnChange(program, fakehost.Say(""))
	}
	m.Once("matchpathcon ", fakehost.Exit(1, "/mnt/nvme/containers has context unlabeled_t"))
	m.expect(m.pass(), "failed LabelFailed", "unlabeled_t")
	m.never("systemctl start var-lib-containers.mount")

	m.expect(m.pass(), "ok")
	for program, want := range map[string][]string{
		"semanage":   {"semanage fcontext --add --equal /var/lib/containers /mnt/nvme/containers", "semanage fcontext --add --equal /var/lib/kubelet /mnt/nvme/kubelet"},
		"restorecon": {"restorecon -R -x /mnt/nvme/containers", "restorecon -R -x /mnt/nvme/kubelet", "restorecon -R -x /mnt/nvme/pods"},
	} {
		if got := slices.Compact(m.Called(program)); !slices.Equal(got, want) {
			t.Errorf("ran %q, want %q", got, want)
		}
	}
}

func TestNothingIsLabelledWithoutAPolicy(t *testing.T) {
	for _, config := range []string{"", "SELINUX=disabled\nSELINUXTYPE=targeted\n"} {
		m := newMachine(t, 2)
		m.WriteFile("/sys/fs/selinux/enforce", "0")
		m.WriteFile("/etc/selinux/config", config)
		m.expect(m.pass(), "ok")
		m.never("semanage", "restorecon")
	}
}
