package kmsg

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

// wordingCase is a line of testdata/wordings.txt, and its "reason class device" or "".
type wordingCase struct{ line, want string }

func wordings(t testing.TB) (cases []wordingCase) {
	t.Helper()
	data, err := os.ReadFile("testdata/wordings.txt")
	if err != nil {
		t.Fatal(err)
	}
	var want string
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSpace(line)
		if heading, ok := strings.CutPrefix(line, "= "); ok {
			want = strings.TrimPrefix(heading, "nothing")
		} else if line != "" && line[0] != '#' {
			cases = append(cases, wordingCase{line, want})
		}
	}
	return cases
}

// asErrors gives lines the form of /dev/kmsg, at error level.
func asErrors(lines ...string) string {
	var log strings.Builder
	for i, line := range lines {
		fmt.Fprintf(&log, "3,%d,%d,-;%s\n", i, 3600_000_000+i, line)
	}
	return log.String()
}

func summary(x Explanation) string {
	var all []string
	for _, f := range x.Findings {
		all = append(all, f.Reason+" "+string(f.Class)+" "+cmp.Or(f.Device, "-"))
	}
	return strings.Join(all, "; ")
}

// captured judges a captured machine's log, as `check --root` does.
func captured(t *testing.T, log string) *Facts {
	t.Helper()
	l := &Log{Host: probetest.Captured(t, probetest.Files{device: log, "/proc/uptime": "4000 0"})}
	l.CatchUp()
	return l.Look(nil, nil)
}

func TestEachWordingGivesItsEventAndReachesItsCheck(t *testing.T) {
	for _, c := range wordings(t) {
		x := explain(t, Settings{}, asErrors(c.line))
		if got := summary(x); got != c.want || x.Unread > 0 {
			t.Errorf("%s\n got %q and %d unread, want %q", c.line, got, x.Unread, c.want)
			continue
		}
		facts := captured(t, asErrors(c.line))
		if x.Verdict == result.OK {
			if len(facts.findings) > 0 {
				t.Errorf("%s: got %+v", c.line, facts.findings)
			}
			continue
		}
		found := x.Findings[0]
		got := verdictOf(found.Check, facts)
		if got.State != x.Verdict || got.Reason != found.Reason || got.Action != found.Action || !strings.HasPrefix(got.Remedy, found.Remedy) {
			t.Errorf("%s: checked as %+v, explained as %+v", c.line, got, found)
		}
	}
}

func TestEveryRuleHasALineInTheTests(t *testing.T) {
	lines := []string{"a[7]: segfault at 0"}
	for _, c := range wordings(t) {
		lines = append(lines, c.line)
	}
	for _, row := range samples(t) {
		r, _ := parseRecord(row.record)
		lines = append(lines, r.text)
	}
	for _, c := range sequences {
		_, err := readSaved(strings.NewReader(asErrors(c.lines...)), func(r record) { lines = append(lines, r.text) })
		probetest.Must(t, err)
	}
	used := map[int]bool{}
	for _, line := range lines {
		used[slices.IndexFunc(rules, func(r rule) bool { return r.find(line) != nil })] = true
	}
	for i, r := range rules {
		if !used[i] {
			t.Errorf("no line reaches %s with %q", r.expression(), r.phrases)
		}
	}
}

func firmwareRecord(severity string, sections ...string) []string {
	lines := []string{"Hardware error from APEI Generic Hardware Error Source: 1", "event severity: " + severity}
	for i, section := range sections {
		lines = append(lines, fmt.Sprintf(" Error %d, type: %s", i, severity))
		if strings.HasPrefix(section, "0000:") {
			lines = append(lines, "  section_type: PCIe error", "  port_type: 0, PCIe end point", "  device_id: "+section, "  vendor_id: 0x144d, device_id: 0xa80a")
		} else {
			lines = append(lines, "  section_type: "+section, "  error_type: 2, single-bit ECC")
		}
	}
	for i := range lines {
		lines[i] = "{4}[Hardware Error]: " + lines[i]
	}
	return lines
}

const (
	port         = "pcieport 0000:26:01.0: "
	noCallback   = "nvidia 0000:0f:00.0: AER: can't recover (no error_detected callback)"
	initFailed   = "NVRM: GPU 0000:0f:00.0: RmInitAdapter failed! (0x22:0x56:884)"
	switchProbed = "nvidia-nvswitch: Probing device 0000:07:00.0, Vendor Id = 0x10de, Device Id = 0x22a3, Class = 0x68000"
	needsOpen    = `NVRM: The NVIDIA GPU 0000:0f:00.0 (PCI ID: 10de:2901)\x0aNVRM: installed in this system requires use of the NVIDIA open kernel modules.`
)

// sequences are lines that take their meaning from each other.
var sequences = map[string]struct {
	lines []string
	want  string
}{
	"a record of PCIe is not one of memory": {
		append(firmwareRecord("recoverable", "0000:63:00.0"), "nvme 0000:63:00.0: AER: aer_status: 0x00004000, aer_mask: 0x00100000", "nvme 0000:63:00.0: AER: aer_layer=Transaction Layer, aer_agent=Requester ID"),
		"PCIeNonFatal warning 0000:63:00.0",
	},
	"a fatal section of a record that the host survives": {
		slices.Replace(firmwareRecord("fatal", gpuAddress), 1, 2, "{4}[Hardware Error]: event severity: recoverable"),
		"PCIeFatal needs-reboot 0000:0f:00.0",
	},
	"a fatal record of PCIe":        {firmwareRecord("fatal", gpuAddress), "PCIeFatal needs-reboot 0000:0f:00.0"},
	"a record of memory":            {firmwareRecord("corrected", "memory error"), "FirmwareReportsError warning -"},
	"a record of both":              {firmwareRecord("corrected", gpuAddress, "memory error", "0000:63:00.0"), "PCIeCorrected warning 0000:0f:00.0; FirmwareReportsError warning -; PCIeCorrected warning 0000:63:00.0"},
	"a record of the boot before":   {[]string{"BERT: Error records from previous boot:", "[Hardware Error]: event severity: fatal", "[Hardware Error]:   section_type: PCIe error"}, "PCIeFatal warning -"},
	"containment that is survived":  {[]string{port + "DPC: containment event, status:0x1f01 source:0x0000", port + "AER: device recovery successful"}, "PCIeContained warning 0000:26:01.0"},
	"containment that is not":       {[]string{port + "DPC: containment event, status:0x1f01 source:0x0000", noCallback, port + "AER: device recovery failed"}, "PCIeRecoveryFailed needs-reboot 0000:26:01.0; PCIeContained warning 0000:26:01.0"},
	"a driver that has no recovery": {[]string{noCallback, port + "AER: device recovery failed"}, "PCIeRecoveryFailed warning 0000:26:01.0"},

	"the cause decides the remedy":      {[]string{needsOpen, initFailed, "NVRM: GPU 0000:0f:00.0: rm_init_adapter failed, device minor number 0"}, "OpenModulesRequired needs-operator 0000:0f:00.0"},
	"but not another GPU's":             {[]string{needsOpen, strings.Replace(initFailed, ":0f:", ":2d:", 1)}, "OpenModulesRequired needs-operator 0000:0f:00.0; GPUInitFailed needs-reboot 0000:2d:00.0"},
	"nor that of a driver since gone":   {[]string{needsOpen, "nvidia-nvlink: Nvlink Core is being initialized, major device number 510", initFailed}, "OpenModulesRequired needs-operator 0000:0f:00.0; GPUInitFailed needs-reboot 0000:0f:00.0"},
	"a cause that names no GPU":         {[]string{"NVRM: RmFetchGspRmImages: No firmware image found", initFailed}, "GPUFirmwareMissing needs-operator -; GPUFirmwareMissing needs-operator 0000:0f:00.0"},
	"a failed probe is reported once":   {[]string{"NVRM: BAR1 is 0M @ 0x0 (PCI:0000:0f:00.0)", "nvidia: probe of 0000:0f:00.0 failed with error -1", "NVRM: The NVIDIA probe routine failed for 1 device(s).", loaded}, "GPUAddressInvalid needs-reboot 0000:0f:00.0"},
	"a cleanup adds nothing to a cause": {[]string{"NVRM: Xid (PCI:0000:0f:00): 149, NETIR Fatal XC0 i0 Link 01 (0x000fe406 0x00000000)", xidText(45) + " caused by previous Xid 149"}, "Xid149 needs-gpu-reset 0000:0f:00.0"},

	"a switch's probe marks a reset":    {[]string{xidText(109), switchProbed}, "Xid109 cleared 0000:0f:00.0"},
	"which cures no lost GPU":           {[]string{xidText(79), switchProbed}, "Xid79 needs-reboot 0000:0f:00.0"},
	"nor a later fault":                 {[]string{xidText(109), switchProbed, xidText(109)}, "Xid109 needs-gpu-reset 0000:0f:00.0; Xid109 cleared 0000:0f:00.0"},
	"the next boot explains no crash":   {[]string{xidText(109), "Linux version 6.8.0", loaded}, "Xid109 needs-gpu-reset 0000:0f:00.0"},
	"a newer amdgpu starts the GPU":     {[]string{"amdgpu: probe of 0000:8b:00.0 failed with error -22", "[drm] Initialized amdgpu 3.58.0 20150101 for 0000:8b:00.0 on minor 1"}, "AMDInitFailed cleared 0000:8b:00.0"},
	"an adapter starts the second time": {[]string{"mlx5_core: probe of 0000:0c:00.1 failed with error -110", "mlx5_core 0000:0c:00.1: firmware version: 28.39.2500"}, "NICProbeFailed cleared 0000:0c:00.1"},
	"another disk's start is no repair": {[]string{"nvme: probe of 0000:63:00.0 failed with error -4", "nvme nvme1: pci function 0000:64:00.0"}, "NVMeProbeFailed needs-reboot 0000:63:00.0"},

	"a new filesystem ends the damage":         {[]string{"XFS (md127): Unmount and run xfs_repair", "XFS (md127): Ending clean mount"}, "FilesystemCorrupt cleared md127"},
	"another's mount does not":                 {[]string{"XFS (md127): Unmount and run xfs_repair", "EXT4-fs (sdb): mounted filesystem with ordered data mode."}, "FilesystemCorrupt needs-operator md127"},
	"a volume that the log shows to be remote": {[]string{"nvme nvme16: failed to connect socket: -111", "EXT4-fs (nvme16n1): Remounting filesystem read-only"}, "FilesystemStopped warning nvme16n1"},
	"an error of the IOMMU about a listed GPU": {
		[]string{"pci 0000:0f:00.0: [10de:2330] type 00 class 0x030200", "DMAR: [DMA Read NO_PASID] Request device [0f:00.0] fault addr 0x1000 [fault reason 0x06] PTE Read access is not set"},
		"UnknownGPUError warning 0000:0f:00.0",
	},
	// A real MI300X logged these. They come from a user's public report to AMD's ROCm project.
	"one MI300X fails, and the others take note": {
		[]string{
			"amdgpu 0000:68:00.0: {1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
			"amdgpu 0000:9e:00.0: {1}[Hardware Error]: Accelerator Check Architecture events logged",
			"amdgpu 0000:9e:00.0: {1}[Hardware Error]: aca entry[00].STATUS=0x98000800003e0000",
			"amdgpu 0000:9e:00.0: {1}[Hardware Error]: aca entry[00].IPID=0x0001200136430401",
			"amdgpu 0000:d4:00.0: {1}[Hardware Error]: Accelerator Check Architecture events logged",
		},
		"AMDUncorrectable needs-reboot 0000:68:00.0; AMDMachineCheck warning 0000:9e:00.0; AMDMachineCheck warning 0000:d4:00.0",
	},
}

func TestLinesTakeTheirMeaningFromEarlierOnes(t *testing.T) {
	for name, c := range sequences {
		if got := summary(explain(t, Settings{}, asErrors(c.lines...))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestTheFirmwaresRecordOfPCIeSparesTheMemoryCheckAndLosesNoRecord(t *testing.T) {
	m := newMachine(t, Settings{})
	m.logs(firmwareRecord("recoverable", gpuAddress)...)
	for range 2 {
		m.want("host.pcie", result.Warning.Because(result.Reason{Code: "PCIeNonFatal"}, "").On(gpuAddress))
		m.want("host.memory", fine)
		m.want("host.log", fine)
		m.wantCountedOnce()
		m.logs("audit: nothing much")
		m.restart()
	}
}

func TestARecordThatEndsTheLogIsReportedWithoutAFurtherLine(t *testing.T) {
	h, news := probetest.Host(t, probetest.Files{"/dev/other": ""}), make(chan string, 8)
	probetest.Must(t, syscall.Mkfifo(h.Path(device), 0o600))
	pipe, err := os.OpenFile(h.Path(device), os.O_RDWR, 0)
	probetest.Must(t, err)
	defer pipe.Close()
	l := &Log{Host: h, News: func(subject string) { news <- subject }}
	go func() { _ = l.Follow(t.Context()) }()
	_, err = pipe.WriteString(asErrors(firmwareRecord("fatal", gpuAddress)...))
	probetest.Must(t, err)
	<-news
	probetest.Want(t, verdictOf("host.pcie", l.Look(nil, nil)), result.Failed.Because(result.Reason{Code: "PCIeFatal"}, "").On(gpuAddress).Needs(result.Reboot))
}

func TestAFaultThatNoRebootCuresNeverAsksForOneOrForService(t *testing.T) {
	m := newMachine(t, Settings{})
	m.others["gpu.count"] = gpuLost
	want := result.Failed.Because(result.Reason{Code: "OpenModulesRequired"}, "").On(gpuAddress).Fix("open kernel modules")
	for range serviceBoots + 1 {
		m.reboot()
		m.logs(needsOpen)
		m.look()
		m.restart()
		m.logs(initFailed)
		m.want("gpu.xid", want)
	}
	m.others = nil
	m.want("gpu.xid", fine) // NVML has all the GPUs
}

func TestASwitchsProbeEndsAFaultThatNeededAReset(t *testing.T) {
	m := newMachine(t, Settings{})
	m.logs(xidText(109))
	m.want("gpu.xid", onGPU(result.Failed, 109, result.ResetGPU))
	m.logs(switchProbed)
	m.want("gpu.xid", fine)
}

func TestAnAMDGPUsFaultIsReportedWhereXidsAreSkipped(t *testing.T) {
	m := newMachine(t, Settings{})
	m.others["gpu.driver"] = result.Skipped.Because(result.Reason{Code: "NotNVIDIA"}, "")
	m.want("gpu.log", fine)
	m.logs("amdgpu 0000:8b:00.0: amdgpu: GPU reset begin!", "amdgpu 0000:8b:00.0: amdgpu: GPU reset(1) failed")
	m.want("gpu.log", result.Failed.Because(result.Reason{Code: "AMDResetFailed"}, "").On("0000:8b:00.0").Needs(result.Reboot))
	m.reboot()
	m.want("gpu.log", fine)
}

func TestAnAdaptersFaultCountsForTheVirtualFunctionThatIsTheFabricPort(t *testing.T) {
	m := newMachine(t, Settings{})
	m.ports = []result.Device{{ID: "rdma_vf_rail0", Address: "0000:04:00.2"}}
	m.write("/sys/bus/pci/devices/0000:04:00.2/physfn", "-> ../0000:03:00.0")
	m.logs("mlx5_core 0000:03:00.1: poll_health:800:(pid 0): Fatal error 1 detected")
	m.want("rdma.log", result.Failed.Because(result.Reason{Code: "NICFatalError"}, "").On("rdma_vf_rail0").Needs(result.Reboot))
}

func TestOnlyTheNodesOwnDisksFailIt(t *testing.T) {
	const root, volume = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n", " / /var/lib/kubelet/plugins/kubernetes.io/csi/a/b/globalmount rw - ext4 "
	const mounts = "/proc/self/mountinfo"
	for name, c := range map[string]struct {
		disk  string
		files probetest.Files
		want  result.State
	}{
		"a local disk":              {"nvme3n1", probetest.Files{"/sys/block/nvme3n1/device/transport": "pcie"}, result.Failed},
		"one that is gone":          {"nvme3n1", nil, result.Failed},
		"NVMe over TCP":             {"nvme3n1", probetest.Files{"/sys/block/nvme3n1/device/nvme9/transport": "tcp"}, result.Warning},
		"a partition over RDMA":     {"nvme3n1p1", probetest.Files{"/sys/class/nvme/nvme3/transport": "rdma"}, result.Warning},
		"a volume that is gone":     {"nvme3n1", probetest.Files{mounts: root + "2 1 259:3" + volume + "/dev/nvme3n1 rw\n"}, result.Warning},
		"a pod's array":             {"md9", probetest.Files{mounts: root + "2 1 9:9" + volume + "/dev/md9 rw\n"}, result.Warning},
		"the array, in a pod too":   {"md9", probetest.Files{mounts: root + "2 1 9:9 / /mnt/nvme rw - ext4 /dev/md9 rw\n3 1 9:9" + volume + "/dev/md9 rw\n"}, result.Failed},
		"Ceph":                      {"rbd0", nil, result.Warning},
		"a volume for the images":   {"sdb", probetest.Files{mounts: root + "2 1 8:17 / /var/lib/containers rw - xfs /dev/sdb1 rw\n"}, result.Failed},
		"a pod's volume next to it": {"sdc", probetest.Files{mounts: root + "2 1 8:17 / /var/lib/containers rw - xfs /dev/sdb1 rw\n"}, result.Warning},
		"a logical volume as /var":  {"dm-1", probetest.Files{mounts: root + "2 1 252:1 / /var rw - xfs /dev/mapper/var rw\n", "/sys/class/block/dm-1/dev": "252:1"}, result.Failed},
		"a pod's multipath volume":  {"dm-7", probetest.Files{mounts: root + "2 1 252:7" + volume + "/dev/mapper/mpatha rw\n", "/sys/class/block/dm-7/dev": "252:7"}, result.Warning},
		"the boot volume":           {"sda", nil, result.Failed},
		"a logical volume as root":  {"dm-0", probetest.Files{mounts: "1 0 252:0 / / rw - xfs /dev/mapper/root rw\n", "/sys/class/block/dm-0/dev": "252:0"}, result.Failed},
		"the disk below that":       {"sda", probetest.Files{mounts: "1 0 252:0 / / rw - xfs /dev/mapper/root rw\n", "/sys/dev/block/252:0/slaves/sda3/dev": "8:3"}, result.Failed},
	} {
		for _, line := range []string{"EXT4-fs (%s): Remounting filesystem read-only", "XFS (%s): Unmount and run xfs_repair", "critical medium error, dev %s, sector 8 op 0x0:(READ)"} {
			m := newMachine(t, Settings{})
			probetest.Write(t, m.Host, c.files)
			m.logs(fmt.Sprintf(line, c.disk))
			if got := verdictOf("disk.log", m.look()); got.State != c.want {
				t.Errorf("%s: got %+v", name, got)
			}
		}
	}
}

func TestAnErrorThatNoRuleKnowsWarnsAndIsQuoted(t *testing.T) {
	const errorLevel, warningLevel = 3, 4
	devices := probetest.Files{
		"/sys/bus/pci/devices/0000:0f:00.0/vendor": "0x10de", "/sys/bus/pci/devices/0000:0f:00.0/class": "0x030200",
		"/sys/bus/pci/devices/0000:63:00.0/vendor": "0x144d", "/sys/bus/pci/devices/0000:63:00.0/class": "0x010802",
		"/sys/bus/pci/devices/0000:00:01.0/vendor": "0x1002", "/sys/bus/pci/devices/0000:00:01.0/class": "0x060400",
	}
	for line, want := range map[string]string{
		"NVRM: GPU 0000:0f:00.0: something new":                    "gpu.log 0000:0f:00.0",
		"NVRM: something new (PCI:0000:0f:00)":                     "gpu.log 0000:0f:00.0",
		"NVRM: GPU3 kgspSomething: it is new":                      "gpu.log",
		"DMAR: Request device [0f:00.0] fault addr 0x1000":         "gpu.log 0000:0f:00.0",
		"amdgpu 0000:8b:00.0: amdgpu: something new":               "gpu.log 0000:8b:00.0",
		"mlx5_core 0000:0c:00.1 rdma1: something new":              "rdma.log mlx5_1",
		"infiniband mlx5_1: create_qp:3192:(pid 7): it is new":     "rdma.log mlx5_1",
		"rdma1: hw csum failure":                                   "rdma.log mlx5_1",
		"nvme nvme2: something new":                                "disk.log nvme2",
		"vfio-pci 0000:63:00.0: something new":                     "disk.log 0000:63:00.0",
		"XFS (md127): something new":                               "disk.log md127",
		"sd 2:0:0:1: [sda] something new":                          "disk.log sda",
		"sd 3:0:0:1: [sdb] something new about a pod's volume":     "",
		"mlx5_core 0000:9a:00.1: something new outside the fabric": "",
		"pcieport 0000:00:01.0: something new at 09:10:00":         "",
	} {
		m := newMachine(t, Settings{})
		probetest.Write(t, m.Host, devices)
		m.logsAs(warningLevel, line)
		if found := m.look().findings; len(found) > 0 {
			t.Errorf("%s, as a warning: got %+v", line, found)
		}
		m.logsAs(errorLevel, line)
		m.look()
		m.restart()
		var got []string
		for check, findings := range m.look().findings {
			got = append(append(got, check), findings[0].Devices...)
			if findings[0].State != result.Warning || !strings.HasSuffix(findings[0].Message, `: "`+line+`"`) {
				t.Errorf("%s: got %+v", line, findings)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAnXidInANewFormWarnsThoughItsLevelIsLow(t *testing.T) {
	m := newMachine(t, Settings{})
	m.logs("NVRM: Xid (PCI:0000:0f:00 VF:03): 79, GPU is gone")
	m.want("gpu.log", result.Warning.Because(result.Reason{Code: "UnknownGPUError"}, "79, GPU is gone").On(gpuAddress))
}

func TestQuotesAreFewShortAndPrintable(t *testing.T) {
	m := newMachine(t, Settings{})
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprintf("nvme nvme2: trouble at 0x%x", i))
	}
	m.logsAs(2, append(lines, "nvme nvme2: \x1b[2J\xff\"https://ada:PLANT@example.com/"+strings.Repeat(" long", 900), "nvme nvme2: third", "nvme nvme2: fourth")...)
	got := verdictOf("disk.log", m.look()).Message
	hasEach := strings.Count(got, "trouble") == 1 && strings.Contains(got, "third") && !strings.Contains(got, "fourth")
	if !hasEach || len(got) > 400 || strings.ContainsAny(got, "\x1b\ufffd") || strings.Contains(got, "PLANT") {
		t.Errorf("got %s", got)
	}
	m.pass(day + time.Minute)
	m.want("disk.log", fine)
}

func TestAHealthyMachinesLogRaisesNothing(t *testing.T) {
	for _, name := range []string{"nvidia-vm.log", "nvswitch-node.kmsg", "h200-vm.kmsg", "bare-metal.kmsg"} {
		log, err := os.ReadFile(filepath.Join("testdata/healthy", name))
		probetest.Must(t, err)
		if x := explain(t, Settings{}, string(log)); len(x.Findings) > 0 || x.Verdict != result.OK {
			t.Errorf("%s: got %+v", name, x)
		}
		if facts := captured(t, string(log)); len(facts.findings) > 0 || facts.err != nil {
			t.Errorf("%s: got %+v", name, facts)
		}
	}
}

// BenchmarkClassify is the cost of one line of a flood.
func BenchmarkClassify(b *testing.B) {
	for name, r := range map[string]record{
		"unrelated":       {text: "veth1a2b3c: renamed from eth0"},
		"unrelated error": {text: "audit: type=1400 audit(1721318643.208:2): apparmor=\"DENIED\" operation=\"open\"", isError: true},
		"Xid":             {text: xidText(13)},
		"PCIe":            {text: "pcieport 0000:0a:01.0: AER: Corrected error received: 0000:0f:00.0"},
		"unknown error":   {text: "mlx5_core 0000:0c:00.1: mlx5_something:12:(pid 7): something new", isError: true},
	} {
		b.Run(name, func(b *testing.B) {
			var c classifier
			for b.Loop() {
				c.classify(r)
			}
		})
	}
}
