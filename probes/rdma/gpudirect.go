package rdma

import (
	"context"
	"encoding/binary"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"okenode/probes/check"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/result"
)

// setupLasts is how long what hardly changes is not read again.
const setupLasts = 10 * time.Minute

// modules are the ways in which an adapter can reach GPU memory.
type modules struct{ nvidiaLoaded, peermem, dmabuf bool }

func readModules(h *host.Host) modules {
	m := modules{nvidiaLoaded: h.Exists("/sys/module/nvidia"), peermem: h.Exists("/sys/module/nvidia_peermem") || h.Exists("/sys/module/nv_peer_mem")}
	if m.peermem {
		return m
	}
	if kernel, err := version.ParseGeneric(h.Text("/proc/sys/kernel/osrelease")); err == nil && kernel.AtLeast(version.MajorMinor(5, 12)) {
		m.dmabuf = strings.Contains(h.Text("/proc/driver/nvidia/version"), "Open Kernel Module")
	}
	return m
}

// setup is what costs a process or a walk of the PCI bus to read.
type setup struct {
	agentVersion string
	// bridges lie between a GPU and a port. Some redirect, and some cannot be read.
	bridges, redirecting, unreadable []string
}

func readSetup(ctx context.Context, h *host.Host, ports []port) setup {
	s := setup{agentVersion: agentVersion(ctx, h), bridges: bridgesBetween(h, ports)}
	for _, bridge := range s.bridges {
		redirects, err := host.Look(h, "ACS on "+bridge, func(h *host.Host) (bool, error) { return redirects(h.Path(pciDir + "/" + bridge + "/config")) })
		if err != nil {
			s.unreadable = append(s.unreadable, bridge)
		} else if redirects {
			s.redirecting = append(s.redirecting, bridge)
		}
	}
	return s
}

// bridgesBetween lists the bridges on the way from each GPU to each port under the same PCIe switch.
func bridgesBetween(h *host.Host, ports []port) (bridges []string) {
	above := func(address string) []string {
		chain, _ := host.Look(h, "bridges above "+address, func(h *host.Host) ([]string, error) {
			dir, err := filepath.EvalSymlinks(h.Path(pciDir + "/" + address))
			return slices.DeleteFunc(strings.Split(path.Dir(dir), "/"), func(name string) bool { return strings.Count(name, ":") != 2 }), err
		})
		return chain
	}
	var chains [][]string
	for _, p := range ports {
		chains = append(chains, above(p.address))
	}
	gpus, _ := gpu.OnBus(h) // gpu.driver reports a bus that cannot be read
	for _, g := range gpus {
		a := above(g.Address)
		for _, b := range chains {
			shared := 0
			for shared < min(len(a), len(b)) && a[shared] == b[shared] {
				shared++
			}
			if shared > 0 {
				bridges = slices.Concat(bridges, a[shared:], b[shared:])
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(bridges)))
}

// redirects walks a bridge's extended capabilities to its ACS control word.
func redirects(config string) (bool, error) {
	const acs, requestOrCompletionRedirect = 0x000d, 0b1100
	f, err := os.Open(config)
	if err != nil {
		return false, err
	}
	defer f.Close()
	var capability [8]byte
	for offset, hops := int64(0x100), 0; offset >= 0x100 && hops < 64; hops++ {
		if _, err := f.ReadAt(capability[:], offset); err != nil { // only root gets past the first 64 bytes
			return false, err
		}
		header := binary.LittleEndian.Uint32(capability[:])
		if header&0xffff == acs {
			return capability[6]&requestOrCompletionRedirect != 0, nil
		}
		offset = int64(header >> 20)
	}
	return false, nil
}

// GPUDirectCheck declares rdma.gpudirect.
var GPUDirectCheck = check.Check[*Facts]{
	Name:    "rdma.gpudirect",
	Summary: "The adapters can reach GPU memory directly, through peermem or dma-buf.",
	Reasons: []result.Reason{ReasonNoGPUDirect, ReasonNoNVIDIADriver},
	Judge:   GPUDirect,
}

// GPUDirect is the rdma.gpudirect check: the adapters can reach GPU memory in one of the two ways.
func GPUDirect(f *Facts) result.Finding {
	switch {
	case f.moot.State != "":
		return f.unjudged()
	case !f.nvidiaLoaded:
		return result.Skipped.Because(ReasonNoNVIDIADriver, "NVIDIA's kernel module is not loaded")
	case f.peermem:
		return result.OK.Say("peermem is loaded")
	case f.dmabuf:
		return result.OK.Say("dma-buf is available")
	}
	return result.Warning.Because(ReasonNoGPUDirect, "neither nvidia_peermem nor dma-buf is available, so RDMA goes through the host's memory").
		Fix("`modprobe nvidia_peermem`, or use NVIDIA's open kernel modules on Linux 5.12 or later.")
}

// ACSCheck declares rdma.acs.
var ACSCheck = check.Check[*Facts]{
	Name:      "rdma.acs",
	Summary:   "No PCIe bridge sends the traffic between a GPU and its port through the CPU.",
	Reasons:   []result.Reason{ReasonACSEnabled},
	OnlyWarns: true,
	Judge:     ACS,
}

// ACS is the rdma.acs check: no bridge sends traffic between a GPU and its port through the CPU.
func ACS(f *Facts) result.Finding {
	switch name := strings.ToUpper(f.shape.Name); {
	case f.moot.State != "":
		return f.unjudged()
	case strings.HasPrefix(name, "VM.") || strings.Contains(name, ".GB") || strings.Contains(name, ".B300"):
		return result.Skipped.Because(result.ReasonNotSupported, "virtual machines, Grace and ConnectX-8 need ACS")
	case len(f.bridges) == 0:
		return result.Skipped.Because(result.ReasonNotSupported, "no GPU shares a PCIe switch with a port")
	case len(f.redirecting) > 0:
		return result.Warning.Because(ReasonACSEnabled, "%d bridges between GPUs and ports redirect to the CPU, such as %s", len(f.redirecting), f.redirecting[0]).
			Fix("Turn ACS off on them with setpci, or in the firmware; okenode does not change it.")
	case len(f.unreadable) > 0:
		return result.Unknown.Because(result.ReasonCannotProbe, "cannot read the configuration of the bridge %s; only root can", f.unreadable[0])
	}
	return result.OK.Say("no bridge between a GPU and a port redirects")
}
