package kmsg

import (
	"regexp"
	"strings"
)

// rule turns the lines that match its pattern into its event.
// Each rule with a Reason is also a declared reason of its Check, so `okenode explain` and the manual know it.
type rule struct {
	pattern *regexp.Regexp
	Event
}

var placeholders = strings.NewReplacer(
	"PCI_ADDRESS", `([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7])`,
	"ANY_DEVICE", `\S+ \S+:`,
)

// match compiles a rule's pattern. It matches from the start of the line, and its one group is the device.
func match(pattern string) *regexp.Regexp {
	return regexp.MustCompile("^" + placeholders.Replace(pattern))
}

// offTheBus is Xid 79 in the wordings that have no number.
func offTheBus() Event {
	e := coded("xid", xidOffTheBus)
	e.Kind, e.echo = "gpu-lost", true
	return e
}

const (
	reasonLinkDown = "LinkDown"
	reasonFirmware = "FirmwareReportsFatal"
)

// rules are tried in order. Xid and SXid lines are in classify.go, and their codes in xid.tsv.
var rules = []rule{
	// A crash's line starts with the program's name and ends with a file's, both of a user's choosing.
	// Other lines start with that name too, so every rule must match more than its 15 bytes (60 if escaped).
	{match(`.{0,64}\[\d+\]: segfault at `), Event{Class: Ignore}},

	{match(`NVRM: GPU (?:at )?PCI_ADDRESS:? (?:GPU )?has fallen off the bus`), offTheBus()},
	{match(`NVRM: The NVIDIA GPU PCI_ADDRESS.*fallen off the bus`), offTheBus()},
	{match(`NVRM: GPU PCI_ADDRESS: RmInitAdapter failed`), Event{
		Check: "gpu.xid", Kind: "gpu-init", Reason: "GPUInitFailed", Class: NeedsReboot,
		Meaning: "the driver could not start the GPU",
		Decider: "gpu.count",
	}},
	{match(`NVRM: API mismatch: `), Event{
		Check: "gpu.xid", Kind: "driver-mismatch", Reason: "ClientMismatch", Class: Warning,
		Meaning: "a program's NVIDIA libraries are not the driver's version",
		Decider: "gpu.driver",
	}},
	{match(`NVRM: knvlink\w+: Failed to update Rx Detect Link mask`), Event{
		Check: "gpu.xid", Kind: "nvlink", Reason: "NVLinkDetectFailed", Class: Warning,
		Meaning: "the driver could not detect an NVLink",
		Decider: "gpu.nvlink",
	}},
	{match(`NVRM: loading NVIDIA UNIX `), Event{
		Check: "gpu.xid", Kind: "driver-loaded", Class: Cleared,
		Meaning: "the driver was loaded, which resets every GPU",
	}},

	{match(`mlx5_core PCI_ADDRESS \S+: Link down`), Event{
		Check: "rdma.log", Kind: "link-down", Reason: reasonLinkDown, Class: Warning,
		Meaning: "the link went down",
	}},
	{match(`mlx5_core PCI_ADDRESS: .*device's health compromised`), Event{
		Check: "rdma.log", Kind: "mlx5", Reason: "NICFirmwareDead", Class: NeedsReboot,
		Meaning: "the adapter's firmware has stopped",
	}},
	{match(`mlx5_core PCI_ADDRESS: .*timeout\. Will cause a leak`), Event{
		Check: "rdma.log", Kind: "mlx5", Reason: "NICCommandTimeout", Class: NeedsReboot,
		Meaning: "the adapter's firmware did not answer a command",
	}},
	{match(`mlx5_core PCI_ADDRESS: .*unrecoverable hardware error`), Event{
		Check: "rdma.log", Kind: "mlx5", Reason: "NICHardwareError", Class: NeedsService,
		Meaning: "the adapter has a hardware error",
	}},
	{match(`mlx5_core PCI_ADDRESS: .*Port module event.*(?:Cable error|Cable unplugged)`), Event{
		Check: "rdma.log", Kind: "mlx5", Reason: "CableTrouble", Class: Warning,
		Meaning: "the cable or its transceiver is unplugged, hot or faulty",
	}},
	{match(`mlx5_core PCI_ADDRESS: .*Detected insufficient power`), Event{
		Check: "rdma.log", Kind: "mlx5", Reason: "NICPowerLow", Class: Warning,
		Meaning: "the adapter's slot offers too little power",
	}},
	{match(`NETDEV WATCHDOG: (\S+) \(mlx5_core\): transmit queue`), Event{
		Check: "rdma.log", Kind: "mlx5", Reason: "TransmitTimeout", Class: Warning,
		Meaning: "a transmit queue timed out",
	}},
	{match(`mlx5_core PCI_ADDRESS \S+: NETDEV WATCHDOG: `), Event{
		Check: "rdma.log", Kind: "mlx5", Reason: "TransmitTimeout", Class: Warning,
		Meaning: "a transmit queue timed out",
	}},

	{match(`nvme (nvme\d+): (?:I/O .* timeout, |controller is down)`), Event{
		Check: "disk.log", Kind: "nvme", Reason: "NVMeTimeout", Class: Warning,
		Meaning: "the disk did not answer in time",
	}},
	{match(`nvme (nvme\d+): (?:Disabling device after reset|Removing after probe) failure`), Event{
		Check: "disk.log", Kind: "nvme", Reason: "NVMeDead", Class: NeedsService,
		Meaning: "the disk did not come back from a reset",
	}},
	{match(`md/(?:raid\d+|linear):?(md\w+): (?:Disk failure on .* failing array|Cannot continue operation)`), Event{
		Check: "disk.log", Kind: "raid", Reason: "ArrayFailed", Class: NeedsService,
		Meaning: "a disk has failed, and the array with it",
	}},
	{match(`md/raid\d+:(md\w+): Disk failure on .*disabling device`), Event{
		Check: "disk.log", Kind: "raid", Reason: "ArrayDiskFailed", Class: Warning,
		Meaning: "a disk has failed, and the array goes on without it",
		Decider: "disk.array",
	}},
	{match(`EXT4-fs \(([\w-]+)\): Remounting filesystem read-only`), Event{
		Check: "disk.log", Kind: "fs", Reason: "FilesystemStopped", Class: NeedsReboot,
		Meaning: "the filesystem has stopped after an error",
	}},
	{match(`XFS \(([\w-]+)\): .*(?:Shutting down filesystem|has been shut down due to log error)`), Event{
		Check: "disk.log", Kind: "fs", Reason: "FilesystemStopped", Class: NeedsReboot,
		Meaning: "the filesystem has stopped after an error",
	}},

	{match(`ANY_DEVICE AER: (?:Multiple )?Uncorrect\w+ \(Fatal\) error .*PCI_ADDRESS`), Event{
		Check: "host.pcie", Kind: "aer", Reason: "PCIeFatal", Class: NeedsReboot,
		Meaning: "a fatal PCIe error",
	}},
	{match(`\S+ PCI_ADDRESS: (?:AER: )?PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)`), Event{
		Check: "host.pcie", Kind: "aer", Reason: "PCIeFatal", Class: NeedsReboot,
		Meaning: "a fatal PCIe error",
		echo:    true,
	}},
	{match(`ANY_DEVICE AER: (?:Multiple )?Uncorrect\w+ \(Non-Fatal\) error .*PCI_ADDRESS`), Event{
		Check: "host.pcie", Kind: "aer", Reason: "PCIeNonFatal", Class: Warning,
		Meaning: "an uncorrected PCIe error that was not fatal",
	}},
	{match(`ANY_DEVICE AER: (?:Multiple )?Correct\w+ error .*PCI_ADDRESS`), Event{
		Check: "host.pcie", Kind: "aer", Reason: "PCIeCorrected", Class: Warning,
		Meaning: "a corrected PCIe error",
	}},

	{match(`EDAC (?:\w+ )?(MC\d+): \d+ UE .*page:0x`), Event{
		Check: "host.memory", Kind: "edac", Reason: "MemoryUncorrected", Class: NeedsService,
		Meaning: "an uncorrected error in the host's memory",
	}},
	{match(`EDAC (?:\w+ )?(MC\d+): \d+ CE .*page:0x`), Event{
		Check: "host.memory", Kind: "edac", Reason: "MemoryCorrected", Class: Warning,
		Meaning: "a corrected error in the host's memory",
	}},
	{match(`mce: \[Hardware Error\]: Machine check events logged`), Event{
		Check: "host.memory", Kind: "mce", Reason: "MachineCheck", Class: Warning,
		Meaning: "the CPU logged a machine check",
	}},
	{match(`Memory failure: 0x\w+: recovery action for `), Event{
		Check: "host.memory", Kind: "mce", Reason: "PagePoisoned", Class: Warning,
		Meaning: "a bad memory page was taken out of use",
	}},
	{match(`(?:\{\d+\})?\[Hardware Error\]: event severity: fatal`), Event{
		Check: "host.memory", Kind: "cper", Reason: reasonFirmware, Class: NeedsService,
		Meaning: "the firmware reports a fatal hardware error",
	}},
	{match(`(?:\{\d+\})?\[Hardware Error\]: event severity: (?:corrected|recoverable)`), Event{
		Check: "host.memory", Kind: "cper", Reason: "FirmwareReportsError", Class: Warning,
		Meaning: "the firmware reports a hardware error that was survived",
	}},

	{match(`INFO: task .* blocked for more than \d+ seconds`), Event{
		Check: "host.log", Kind: "hung-task", Reason: "TaskHung", Class: Warning,
		Meaning: "a process was stuck in the kernel for minutes",
	}},
}
