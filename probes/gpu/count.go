// Package gpu checks the GPUs through sysfs and the NVML child.
package gpu

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// Settings is the gpu part of the config.
type Settings struct {
	// Expected overrides the shape's count.
	Expected *int `yaml:"expected,omitempty"`
	// BootWindow is how long after boot a missing driver is no fault.
	BootWindow time.Duration `yaml:"bootWindow,omitempty" default:"30m"`
	Timeout    time.Duration `yaml:"timeout,omitempty" default:"30s"`
}

// failureLimit is the number of failed samples in a row that turns not knowing into a fault.
const failureLimit = 3

var noDriver = []sample.Code{sample.DriverNotLoaded, sample.LibraryNotFound, sample.NotReady}

// Counter is the gpu.count check: the shape, the PCI bus and NVML must agree.
type Counter struct {
	Host     *host.Host
	Shape    instance.Shape
	Settings Settings
	// Program is the NVML child; the installed one if empty.
	Program string

	child    child
	failures int
}

type facts struct {
	expected   int
	addresses  []string // where the shape has its GPUs, if known
	bus        []Device
	nvml       sample.Sample
	nvmlErr    error
	persistent bool
	booting    bool
	versions   versions
}

// versions of the driver's three parts.
type versions struct{ loaded, onDisk, library string }

// Check gathers the facts and judges them.
func (c *Counter) Check(ctx context.Context) result.Finding {
	f := facts{expected: c.Shape.GPUs, addresses: c.Shape.GPUAddresses, booting: c.Host.Uptime() < c.Settings.BootWindow}
	if n := c.Settings.Expected; n != nil && *n != f.expected {
		f.expected, f.addresses = *n, nil
	}
	var err error
	if f.bus, err = OnBus(c.Host); err != nil {
		return result.Unknown.Because("CannotProbe", "cannot read the PCI bus: %v", err)
	}
	if slices.ContainsFunc(f.bus, func(d Device) bool { return d.NVIDIA }) {
		f.nvml, f.nvmlErr = c.child.sample(ctx, c.Host, cmp.Or(c.Program, childPath()), c.Settings.Timeout)
	}
	if c.failures++; f.nvmlErr == nil && (f.nvml.Code == sample.Success || slices.Contains(noDriver, f.nvml.Code)) || c.Host.Captured {
		c.failures = 0
	}
	f.persistent = c.failures >= failureLimit
	if f.nvml.Code == sample.VersionMismatch {
		f.versions = driverVersions(ctx, c.Host)
	}
	if len(f.bus) == 0 && f.expected == instance.NotKnown && !c.Shape.HasGPUs() {
		f.expected = 0
	}
	return judge(f)
}

func driverVersions(ctx context.Context, h *host.Host) versions {
	onDisk, _ := h.Run(ctx, "modinfo", "--field", "version", "nvidia") // fails if there is none
	v := versions{loaded: h.Text("/sys/module/nvidia/version"), onDisk: strings.TrimSpace(onDisk)}
	for _, dir := range []string{"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64"} {
		if _, version, ok := strings.Cut(h.Link(dir+"/libnvidia-ml.so.1"), ".so."); ok {
			v.library = version
		}
	}
	return v
}

func judge(f facts) result.Finding {
	var present, lost []string
	for _, d := range f.bus {
		if d.Lost {
			lost = append(lost, d.Address)
		} else {
			present = append(present, d.Address)
		}
	}
	const rebootOrService = "Drain and reboot the node. If the GPU stays away, ask Oracle to service the host."
	switch {
	case len(lost) > 0:
		return result.Failed.Because("GPULost", "%d of %d GPUs no longer answer on the PCI bus: %s", len(lost), len(f.bus), strings.Join(lost, ", ")).
			On(lost...).Needs(result.Reboot).Fix(rebootOrService)
	case len(present) < f.expected:
		finding := result.Failed.Because("GPUMissing", "the PCI bus has %d of the %d GPUs expected", len(present), f.expected)
		// The table's addresses name the missing ones only if the others are where it says.
		if missing := without(f.addresses, present); len(missing) == f.expected-len(present) {
			finding.Message += "; missing: " + strings.Join(missing, ", ")
			finding.Devices = missing
		}
		return finding.Needs(result.Reboot).Fix(rebootOrService)
	case len(present) == 0 && f.expected == 0:
		return result.Skipped.Because("NoGPUs", "this machine has no GPUs")
	}
	agreed := "the PCI bus agrees; AMD GPUs are only counted"
	if len(present) > 0 && f.bus[0].NVIDIA {
		if finding := judgeNVML(f, present); finding.State != result.OK {
			return finding
		}
		agreed = "the PCI bus and NVML agree"
	}
	const setCount = "Set instance.shape (or --shape), or gpu.expected."
	switch {
	case f.expected == instance.NotKnown:
		return result.Unknown.Because("ExpectedCountUnknown", "%d GPUs found, but how many this machine should have is not known", len(present)).Fix(setCount)
	case len(present) > f.expected:
		return result.Warning.Because("UnexpectedGPUs", "%d GPUs found where %d are expected", len(present), f.expected).Fix(setCount)
	}
	return result.OK.Say("%d GPUs expected; %s", f.expected, agreed)
}

func judgeNVML(f facts, present []string) result.Finding {
	const lostRemedy = "Look for an Xid in the kernel log, then drain and reboot the node."
	unavailable := result.Unknown
	if f.persistent && !f.booting {
		unavailable = result.Failed
	}
	switch stuck := errors.Is(f.nvmlErr, errStuck); {
	case stuck && f.persistent:
		return result.Failed.Because("DriverUnresponsive", "%v", f.nvmlErr).Needs(result.Reboot).Fix("Drain and reboot the node.")
	case stuck:
		return result.Unknown.Because("NVMLTimeout", "%v", f.nvmlErr)
	case f.nvmlErr != nil:
		return unavailable.Because("NVMLUnavailable", "the PCI bus has %d GPUs; %v", len(present), f.nvmlErr)
	}
	switch code := f.nvml.Code; {
	case code == sample.Success:
	case slices.Contains(noDriver, code):
		state := result.Failed
		if f.booting {
			state = result.Waiting
		}
		return state.Because("DriverNotLoaded", "the PCI bus has %d GPUs, but no NVIDIA driver is ready (NVML code %d)", len(present), f.nvml.Code).
			Fix("Install or load the driver; nvidia-smi should list the GPUs.")
	case code == sample.VersionMismatch:
		v := f.versions
		finding := result.Failed.Because("DriverMismatch", "the NVIDIA driver's parts differ: loaded module %s, module on disk %s, library %s",
			cmp.Or(v.loaded, "unknown"), cmp.Or(v.onDisk, "missing"), cmp.Or(v.library, "unknown"))
		if v.onDisk != "" && v.onDisk == v.library {
			return finding.Needs(result.Reboot).Fix("Drain and reboot the node, which loads the module on disk.")
		}
		return finding.Fix("Install a kernel module and a library of one version. A reboot alone would not align them.")
	case code == sample.GPUIsLost:
		return result.Failed.Because("GPULost", "NVML cannot start, because a GPU is lost").Needs(result.Reboot).Fix(lostRemedy)
	default:
		return unavailable.Because("NVMLUnavailable", "the PCI bus has %d GPUs; NVML fails with code %d", len(present), f.nvml.Code)
	}
	var answering []string
	for _, g := range f.nvml.GPUs {
		answering = append(answering, g.Address)
	}
	if silent := without(present, answering); len(silent) > 0 {
		return result.Failed.Because("GPULost", "NVML reaches %d of the %d GPUs on the PCI bus; not %s", len(present)-len(silent), len(present), strings.Join(silent, ", ")).
			On(silent...).Needs(result.Reboot).Fix(lostRemedy)
	}
	return result.Finding{State: result.OK}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}
