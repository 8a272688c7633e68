package host

import (
	"regexp"
	"sync"
)

// version1Questions gives the key for each question of format version 1. The first match counts, and $1 in a
// subject is the pattern's first group. The answers have kept their JSON. This list is complete and never grows.
var version1Questions = []struct{ pattern, query, subject string }{
	// This comes first, as it starts with a word from fstab, which could be "run" or "link".
	{`(\S*) leads to (\S+)`, "leads-to", "$1 /dev/$2"},

	{`(read|exists|link|list|modified|program|run|unit) (.*)`, "$1", "$2"},
	{`processes`, "processes", ""},
	{`open files`, "open-files", ""},
	{`PCI devices`, "list-existing", "/sys/bus/pci/devices"},
	{`files under (.*)`, "walk", "$1"},
	{`regular files under (.*)`, "walk-regular", "$1"},
	{`only its owner reads (.*)`, "owner-only", "$1"},
	{`only root writes to (.*)`, "only-root-writes", "$1"},
	{`users reach (.*)`, "open-to-users", "$1"},
	{`path of (.*)`, "location", "$1"},
	{`fullness of (.*)`, "usage", "$1"},

	{`instance`, "instance.metadata", ""},
	{`first boot with okenode's user data`, "instance.first-boot", ""},
	{`signs as an instance`, "oci.can-sign", ""},
	{`oci (.*)`, "oci.api", "$1"},

	{`reach (\S*) and port (\d+) for (\S*) with the CA (\w+)`, "cluster.reach", "$1 $2 $3 $4"},
	{`credential of kubelet ?(.*)`, "kubelet.identity", "$1"},
	{`certificate in (.*)`, "kubelet.certificate", "$1"},
	{`the Node`, "node.standing", ""},
	{`the Node's labels`, "node.labels", ""},
	{`the Node's pods`, "node.pods", ""},
	{`(kubelet|crio) answers`, "service.answers", "$1"},
	{`CRI-O's loaded runtimes`, "crio.loaded-runtimes", ""},
	{`site check (.*)`, "site.check", "$1"},

	{`nvml`, "gpu.nvml", ""},
	{`device links`, "gpu.device-links", ""},
	{`NVIDIA module for (.*)`, "gpu.module-installed", "$1"},
	{`all ones in (.*)/config`, "pci.reads-all-ones", "$1"},
	{`ACS on (.*)`, "pci.acs-redirects", "$1"},
	{`bridges above (.*)`, "pci.bridges-above", "$1"},
	{`RDMA devices`, "rdma.devices", ""},
	{`RDMA namespace mode`, "rdma.netns-mode", ""},
	{`supplicant of (.*)`, "rdma.supplicant", "$1"},

	{`idle (.*)`, "disk.idle", "$1"},
	{`sample of (.*)`, "disk.sample", "$1"},
	{`critical warnings of (.*)`, "disk.critical-warnings", "$1"},
	{`half-made XFS on (.*)`, "disk.unfinished-xfs", "$1"},

	{`apt has indexes named after private mirror (\d+)`, "apt.has-indexes", "mirror-$1"},
	{`apt has indexes named after okenode's own repository`, "apt.has-indexes", "okenode"},
	{`apt is not the only reader of (.*)`, "apt.list-exposed", "$1"},
	{`readable files of dnf with a mirror's secret`, "dnf.exposed-files", ""},
	{`not in dnf's cache for (.*)`, "dnf.missing-headers", "$1"},

	// A word from fstab may also have an escaped space in it.
	{`(.*) leads to (\S+)`, "leads-to", "$1 /dev/$2"},
}

// version1Patterns are compiled on first use, so that the daemon does not carry them.
var version1Patterns = sync.OnceValue(func() []*regexp.Regexp {
	patterns := make([]*regexp.Regexp, len(version1Questions))
	for i, question := range version1Questions {
		patterns[i] = regexp.MustCompile(`(?s)^` + question.pattern + `$`)
	}
	return patterns
})

// migrateQuestion returns the key for a question of version 1. One that it does not know gets a key that nothing uses.
func migrateQuestion(question string) key {
	for i, pattern := range version1Patterns() {
		groups := pattern.FindStringSubmatchIndex(question)
		if groups == nil {
			continue
		}
		expand := func(template string) string { return string(pattern.ExpandString(nil, template, question, groups)) }
		return key{expand(version1Questions[i].query), expand(version1Questions[i].subject)}
	}
	return key{"unknown", question}
}
