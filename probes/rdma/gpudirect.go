package rdma

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
)

// modules are the ways in which an adapter can reach GPU memory.
type modules struct{ nvidiaLoaded, peermem, dmabuf bool }

func readModules(h *host.Host) modules {
	m := modules{
		nvidiaLoaded: h.Exists("/sys/module/nvidia"),
		peermem:      h.Exists("/sys/module/nvidia_peermem") || h.Exists("/sys/module/nv_peer_mem"),
	}
	if m.peermem {
		return m
	}
	kernel, err := version.ParseGeneric(h.Text("/proc/sys/kernel/osrelease"))
	if err == nil && kernel.AtLeast(version.MajorMinor(5, 12)) {
		m.dmabuf = strings.Contains(h.Text("/proc/driver/nvidia/version"), "Open Kernel Module")
	}
	return m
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
	case !f.hasFabric():
		return f.withoutPorts()
	case !f.nvidiaLoaded:
		return result.Skipped.Because(ReasonNoNVIDIADriver, "NVIDIA's kernel module is not loaded")
	case f.peermem:
		return result.OK.Say("peermem is loaded")
	case f.dmabuf:
		return result.OK.Say("dma-buf is available")
	}
	return result.Warning.Because(ReasonNoGPUDirect,
		"neither nvidia_peermem nor dma-buf is available, so RDMA goes through the host's memory")
}
