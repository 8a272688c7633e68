package kmsg

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"okenode/probes/result"
)

// Event is what a line of the kernel log says.
type Event struct {
	Kind string `json:"kind"`
	// Reason is the stable name: Xid79, NVMeTimeout.
	Reason  string `json:"reason"`
	Code    int    `json:"code,omitempty"`
	Device  string `json:"device,omitempty"`
	Class   Class  `json:"class"`
	Meaning string `json:"meaning"`
	// Process is the program that an Xid names. Its owner chose the name.
	Process string `json:"process,omitempty"`
	// Check reports it. Decider, if set, is a check that sees the same thing as a state, and overrules the line.
	Check   string `json:"check"`
	Decider string `json:"decider,omitempty"`
	// echo marks a second wording of an event that may be logged in both.
	echo bool
	// noReset marks the end of a recovery action that took no reset, such as draining peer traffic.
	noReset bool
}

// Title is the event in words.
func (e Event) Title() string {
	name := strings.Replace(e.Reason, "Xid", "Xid ", 1)
	switch {
	case e.Code != 0 && e.Device != "":
		return fmt.Sprintf("%s on %s: %s", name, e.Device, e.Meaning)
	case e.Code != 0:
		return name + ": " + e.Meaning
	case e.Device != "":
		return e.Device + ": " + e.Meaning
	}
	return e.Meaning
}

type rule struct {
	pattern *regexp.Regexp
	Event
}

// when makes a rule. Its pattern matches from the start of the line, and its one group is the device.
func when(pattern, check, kind, reason string, class Class, meaning string) rule {
	pattern = strings.NewReplacer("PCI_ADDRESS", `([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7])`, "ANY_DEVICE", `\S+ \S+:`).Replace(pattern)
	return rule{regexp.MustCompile("^" + pattern), Event{Check: check, Kind: kind, Reason: reason, Class: class, Meaning: meaning}}
}

func (r rule) echoing() rule { r.echo = true; return r }

func (r rule) decidedBy(check string) rule { r.Decider = check; return r }

// offTheBus is Xid 79 in the wordings that have no number.
func offTheBus(pattern string) rule {
	r := when(pattern, "", "", "", "", "")
	r.Event = coded("xid", 79)
	r.Kind = "gpu-lost"
	return r.echoing()
}

const (
	reasonLinkDown = "LinkDown"
	reasonFirmware = "FirmwareReportsFatal"
)

// rules are tried in order.
var rules = []rule{
	// A crash's line starts with the program's name and ends with a file's, both of a user's choosing.
	// Other lines start with that name too, so no rule may be content with 15 bytes. Escaped, they are up to 60.
	when(`.{0,64}\[\d+\]: segfault at `, "", "", "", Ignore, ""),

	offTheBus(`NVRM: GPU (?:at )?PCI_ADDRESS:? (?:GPU )?has fallen off the bus`),
	offTheBus(`NVRM: The NVIDIA GPU PCI_ADDRESS.*fallen off the bus`),
	when(`NVRM: GPU PCI_ADDRESS: RmInitAdapter failed`, "gpu.xid", "gpu-init", "GPUInitFailed", NeedsReboot, "the driver could not start the GPU").decidedBy("gpu.count"),
	when(`NVRM: API mismatch: `, "gpu.xid", "driver-mismatch", "ClientMismatch", Warning, "a program's NVIDIA libraries are not the driver's version").decidedBy("gpu.driver"),
	when(`NVRM: knvlink\w+: Failed to update Rx Detect Link mask`, "gpu.xid", "nvlink", "NVLinkDetectFailed", Warning, "the driver could not detect an NVLink").decidedBy("gpu.nvlink"),
	when(`NVRM: loading NVIDIA UNIX `, "gpu.xid", "driver-loaded", "", Cleared, "the driver was loaded, which resets every GPU"),

	when(`mlx5_core PCI_ADDRESS \S+: Link down`, "rdma.log", "link-down", reasonLinkDown, Warning, "the link went down"),
	when(`mlx5_core PCI_ADDRESS: .*device's health compromised`, "rdma.log", "mlx5", "NICFirmwareDead", NeedsReboot, "the adapter's firmware has stopped"),
	when(`mlx5_core PCI_ADDRESS: .*timeout\. Will cause a leak`, "rdma.log", "mlx5", "NICCommandTimeout", NeedsReboot, "the adapter's firmware did not answer a command"),
	when(`mlx5_core PCI_ADDRESS: .*unrecoverable hardware error`, "rdma.log", "mlx5", "NICHardwareError", NeedsService, "the adapter has a hardware error"),
	when(`mlx5_core PCI_ADDRESS: .*Port module event.*(?:Cable error|Cable unplugged)`, "rdma.log", "mlx5", "CableTrouble", Warning, "the cable or its transceiver is unplugged, hot or faulty"),
	when(`mlx5_core PCI_ADDRESS: .*Detected insufficient power`, "rdma.log", "mlx5", "NICPowerLow", Warning, "the adapter's slot offers too little power"),
	when(`NETDEV WATCHDOG: (\S+) \(mlx5_core\): transmit queue`, "rdma.log", "mlx5", "TransmitTimeout", Warning, "a transmit queue timed out"),
	when(`mlx5_core PCI_ADDRESS \S+: NETDEV WATCHDOG: `, "rdma.log", "mlx5", "TransmitTimeout", Warning, "a transmit queue timed out"),

	when(`nvme (nvme\d+): (?:I/O .* timeout, |controller is down)`, "disk.log", "nvme", "NVMeTimeout", Warning, "the disk did not answer in time"),
	when(`nvme (nvme\d+): (?:Disabling device after reset|Removing after probe) failure`, "disk.log", "nvme", "NVMeDead", NeedsService, "the disk did not come back from a reset"),
	when(`md/(?:raid\d+|linear):?(md\w+): (?:Disk failure on .* failing array|Cannot continue operation)`, "disk.log", "raid", "ArrayFailed", NeedsService, "a disk has failed, and the array with it"),
	when(`md/raid\d+:(md\w+): Disk failure on .*disabling device`, "disk.log", "raid", "ArrayDiskFailed", Warning, "a disk has failed, and the array goes on without it").decidedBy("disk.array"),
	when(`EXT4-fs \(([\w-]+)\): Remounting filesystem read-only`, "disk.log", "fs", "FilesystemStopped", NeedsReboot, "the filesystem has stopped after an error"),
	when(`XFS \(([\w-]+)\): .*(?:Shutting down filesystem|has been shut down due to log error)`, "disk.log", "fs", "FilesystemStopped", NeedsReboot, "the filesystem has stopped after an error"),

	when(`ANY_DEVICE AER: (?:Multiple )?Uncorrect\w+ \(Fatal\) error .*PCI_ADDRESS`, "host.pcie", "aer", "PCIeFatal", NeedsReboot, "a fatal PCIe error"),
	when(`\S+ PCI_ADDRESS: (?:AER: )?PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)`, "host.pcie", "aer", "PCIeFatal", NeedsReboot, "a fatal PCIe error").echoing(),
	when(`ANY_DEVICE AER: (?:Multiple )?Uncorrect\w+ \(Non-Fatal\) error .*PCI_ADDRESS`, "host.pcie", "aer", "PCIeNonFatal", Warning, "an uncorrected PCIe error that was not fatal"),
	when(`ANY_DEVICE AER: (?:Multiple )?Correct\w+ error .*PCI_ADDRESS`, "host.pcie", "aer", "PCIeCorrected", Warning, "a corrected PCIe error"),

	when(`EDAC (?:\w+ )?(MC\d+): \d+ UE .*page:0x`, "host.memory", "edac", "MemoryUncorrected", NeedsService, "an uncorrected error in the host's memory"),
	when(`EDAC (?:\w+ )?(MC\d+): \d+ CE .*page:0x`, "host.memory", "edac", "MemoryCorrected", Warning, "a corrected error in the host's memory"),
	when(`mce: \[Hardware Error\]: Machine check events logged`, "host.memory", "mce", "MachineCheck", Warning, "the CPU logged a machine check"),
	when(`Memory failure: 0x\w+: recovery action for `, "host.memory", "mce", "PagePoisoned", Warning, "a bad memory page was taken out of use"),
	when(`(?:\{\d+\})?\[Hardware Error\]: event severity: fatal`, "host.memory", "cper", reasonFirmware, NeedsService, "the firmware reports a fatal hardware error"),
	when(`(?:\{\d+\})?\[Hardware Error\]: event severity: (?:corrected|recoverable)`, "host.memory", "cper", "FirmwareReportsError", Warning, "the firmware reports a hardware error that was survived"),

	when(`INFO: task .* blocked for more than \d+ seconds`, "host.log", "hung-task", "TaskHung", Warning, "a process was stuck in the kernel for minutes"),
}

var (
	// The code is the number after the first bracket: what follows may hold a process's name.
	xidLine  = regexp.MustCompile(`^NVRM: Xid \((?:PCI:)?([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2})(?:\.[0-7])?(?: GPU-I:\d+)?(?: GPU-CI:\d+)?\): (\d{1,5})(?:,(.*))?$`)
	sxidLine = regexp.MustCompile(`^nvidia-nvswitch\d+: SXid \(PCI:([0-9A-Fa-f:.]{12,16})\): (\d{1,5}), (Fatal|Non-fatal|Correctable)`)
	process  = regexp.MustCompile(`^ pid=(\d{1,10}),(?: name=(.*?),)?`)
	// These two are longer than a process's name can be, and end the line.
	linkError = regexp.MustCompile(` Fatal +XC\d+ i\d+ Link -?\d+ \(0x([0-9a-f]{8})[ 0-9a-fx]*\)$`)
	recovery  = regexp.MustCompile(`recovery action changed from 0x([0-9a-f]+) .* to 0x([0-9a-f]+) \(([^()]{1,40})\)$`)
)

// classifier reads lines in order, since a few take their meaning from an earlier one.
type classifier struct {
	// bertUntil is the end of the firmware's account of the boot before.
	bertUntil time.Duration
}

// classify returns false for a line that says nothing about health.
func (c *classifier) classify(r record) (Event, bool) {
	if m := xidLine.FindStringSubmatch(r.text); m != nil {
		e := xid(m[2], m[3])
		e.Device = address(m[1] + ".0")
		return e, e.Code != 0
	}
	if m := sxidLine.FindStringSubmatch(r.text); m != nil {
		code, _ := strconv.Atoi(m[2])
		e := coded("sxid", code)
		// The driver's own word outranks the catalog.
		if e.Device = address(m[1]); m[3] != "Fatal" {
			e.Class = Warning
		} else if !e.Class.fault() {
			e.Class = NeedsReset
		}
		return e, true
	}
	if strings.HasPrefix(r.text, "BERT: Error records from previous boot") {
		c.bertUntil = r.at + time.Second
	}
	for _, rule := range rules {
		m := rule.pattern.FindStringSubmatch(r.text)
		if m == nil {
			continue
		}
		e := rule.Event
		if len(m) > 1 {
			e.Device = address(m[1])
		}
		// Saved text may not have the time since boot, but only a live error starts with a {number}.
		if e.Reason == reasonFirmware && r.at < c.bertUntil && (r.numbered || r.text[0] != '{') {
			e.Class, e.Meaning = Warning, "the firmware reports a fatal hardware error in the boot before this one"
		}
		return e, e.Class != Ignore
	}
	return Event{}, false
}

func xid(number, rest string) Event {
	code, _ := strconv.Atoi(number)
	e := coded("xid", code)
	if m := process.FindStringSubmatch(rest); m != nil {
		e.Process = strings.TrimSpace(result.Plain(m[2], 32) + " (pid " + m[1] + ")")
	}
	if m := linkError.FindStringSubmatch(rest); m != nil && code >= 144 && code <= 150 {
		word, _ := strconv.ParseUint(m[1], 16, 32)
		// NVIDIA exempts two ways in which a link goes down on purpose.
		if subcode := word >> 20 & 0x3f; code != 149 || subcode != 38 && subcode != 40 {
			e.Class = NeedsReset
		}
	}
	if m := recovery.FindStringSubmatch(rest); m != nil && code == xidRecovery {
		actions := map[string]Class{"0": Cleared, "1": NeedsReset, "2": NeedsReboot, "4": NeedsReset, "6": NeedsReset, "7": NeedsReboot}
		e.Class, e.noReset = cmp.Or(actions[m[2]], Warning), actions[m[1]] != NeedsReset
		e.Meaning = "the driver's recovery action is now " + result.Plain(m[3], 40)
	}
	return e
}

const xidRecovery = 154

// address gives a PCI address the form that sysfs has, and bounds any other name.
func address(device string) string {
	if device = result.Plain(device, 32); strings.Count(device, ":") != 2 {
		return strings.Clone(device)
	}
	device = strings.ToLower(device)
	for len(device) > len("0000:00:00.0") && device[0] == '0' {
		device = device[1:]
	}
	return strings.Clone(device) // or it would keep its whole line alive
}
