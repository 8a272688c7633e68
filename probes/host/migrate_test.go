package host

import "testing"

// The questions are those of every call that has written format version 1.
func TestEveryQuestionOfVersion1HasAKey(t *testing.T) {
	const function = "/sys/bus/pci/devices/0000:0f:00.0"
	used := map[string]bool{}
	for question, want := range map[string]key{
		"read /etc/a leads to b":                 {"read", "/etc/a leads to b"},
		"exists /etc/a":                          {"exists", "/etc/a"},
		"link /etc/$1":                           {"link", "/etc/$1"},
		"list /etc":                              {"list", "/etc"},
		"modified /etc/a":                        {"modified", "/etc/a"},
		"program mdadm":                          {"program", "mdadm"},
		"program ":                               {"program", ""},
		"run rpm -qa --qf %{NAME}\n":             {"run", "rpm -qa --qf %{NAME}\n"},
		"unit crio.service":                      {"unit", "crio.service"},
		"processes":                              {"processes", ""},
		"open files":                             {"open-files", ""},
		"PCI devices":                            {"list-existing", "/sys/bus/pci/devices"},
		"files under /etc/crio/crio.conf.d":      {"walk", "/etc/crio/crio.conf.d"},
		"regular files under /etc/oke":           {"walk-regular", "/etc/oke"},
		"only its owner reads /etc/a":            {"owner-only", "/etc/a"},
		"only root writes to /mnt/nvme":          {"only-root-writes", "/mnt/nvme"},
		"users reach /mnt/nvme/okenode":          {"open-to-users", "/mnt/nvme/okenode"},
		"/dev/disk/by-uuid/1 leads to md0":       {"leads-to", "/dev/disk/by-uuid/1 /dev/md0"},
		"run leads to nvme0n1":                   {"leads-to", "run /dev/nvme0n1"},
		"//nas/my share leads to md0":            {"leads-to", "//nas/my share /dev/md0"},
		"path of /run/nvidia/driver/usr/lib/a":   {"location", "/run/nvidia/driver/usr/lib/a"},
		"fullness of /":                          {"usage", "/"},
		"instance":                               {"instance.metadata", ""},
		"first boot with okenode's user data":    {"instance.first-boot", ""},
		"signs as an instance":                   {"oci.can-sign", ""},
		"oci cluster ocid1.c":                    {"oci.api", "cluster ocid1.c"},
		"oci maintenance ocid1.c ocid1.i":        {"oci.api", "maintenance ocid1.c ocid1.i"},
		"credential of kubelet":                  {"kubelet.identity", ""},
		"credential of kubelet /etc/k.conf":      {"kubelet.identity", "/etc/k.conf"},
		"certificate in /mnt/nvme/kubelet/pki/":  {"kubelet.certificate", "/mnt/nvme/kubelet/pki/"},
		"the Node":                               {"node.standing", ""},
		"the Node's labels":                      {"node.labels", ""},
		"the Node's pods":                        {"node.pods", ""},
		"kubelet answers":                        {"service.answers", "kubelet"},
		"crio answers":                           {"service.answers", "crio"},
		"CRI-O's loaded runtimes":                {"crio.loaded-runtimes", ""},
		"site check answers":                     {"site.check", "answers"},
		"nvml":                                   {"gpu.nvml", ""},
		"device links":                           {"gpu.device-links", ""},
		"NVIDIA module for 6.8.0-1":              {"gpu.module-installed", "6.8.0-1"},
		"all ones in " + function + "/config":    {"pci.reads-all-ones", function},
		"ACS on 0000:0a:00.0":                    {"pci.acs-redirects", "0000:0a:00.0"},
		"bridges above 0000:0c:00.0":             {"pci.bridges-above", "0000:0c:00.0"},
		"RDMA devices":                           {"rdma.devices", ""},
		"RDMA namespace mode":                    {"rdma.netns-mode", ""},
		"supplicant of rdma0":                    {"rdma.supplicant", "rdma0"},
		"idle nvme0n1":                           {"disk.idle", "nvme0n1"},
		"sample of nvme0n1":                      {"disk.sample", "nvme0n1"},
		"critical warnings of nvme0n1":           {"disk.critical-warnings", "nvme0n1"},
		"half-made XFS on md0":                   {"disk.unfinished-xfs", "md0"},
		"apt is not the only reader of /etc/a":   {"apt.list-exposed", "/etc/a"},
		"not in dnf's cache for 5.15.0-1.el8uek": {"dnf.missing-headers", "5.15.0-1.el8uek"},

		"apt has indexes named after private mirror 2":         {"apt.has-indexes", "mirror-2"},
		"apt has indexes named after okenode's own repository": {"apt.has-indexes", "okenode"},
		"readable files of dnf with a mirror's secret":         {"dnf.exposed-files", ""},
		"reach https://10.0.0.10:6443 and port 12250 for 1.34.2 with the CA 0a1b2c3d": {
			"cluster.reach", "https://10.0.0.10:6443 12250 1.34.2 0a1b2c3d",
		},
		"reach https://:6443 and port 12250 for  with the CA e3b0c442": {"cluster.reach", "https://:6443 12250  e3b0c442"},
		"what nobody has asked": {"unknown", "what nobody has asked"},
	} {
		if got := migrateQuestion(question); got != want {
			t.Errorf("%q: got %+v, want %+v", question, got, want)
		}
		for i, pattern := range version1Patterns() {
			if pattern.MatchString(question) {
				used[version1Questions[i].pattern] = true
			}
		}
	}
	for _, question := range version1Questions {
		if !used[question.pattern] {
			t.Errorf("no case tests %q", question.pattern)
		}
	}
}
