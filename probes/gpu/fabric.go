package gpu

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
)

// NVML's states of a GPU's registration with the fabric.
const (
	fabricUnsupported = 0
	fabricCompleted   = 3
)

// manager is NVIDIA's Fabric Manager.
type manager struct {
	needed, running bool
	// version is asked for only while it does not run.
	version string
}

var managerVersion = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)

func lookAtManager(ctx context.Context, h *host.Host, f *Facts) manager {
	m := manager{needed: f.shape.FabricManager == "yes"}
	if f.shape.FabricManager == "-" {
		m.needed = len(f.bus) > 1 && hasNVSwitch(h)
	}
	if !m.needed {
		return m
	}
	// The GPU Operator runs it in a container, with no unit.
	unit, _ := h.Unit(ctx, "nvidia-fabricmanager.service")
	if m.running = unit.State == "active" || len(h.Processes("nv-fabricmanage")) > 0; !m.running && h.Program("nv-fabricmanager") != "" {
		out, _ := h.Run(ctx, "nv-fabricmanager", "--version")
		m.version = managerVersion.FindString(out)
	}
	return m
}

// Fabric is the gpu.fabric check: Fabric Manager runs where the board needs it, and each GPU has joined the fabric.
func Fabric(f *Facts) result.Finding {
	m := f.manager
	const start = "`systemctl restart nvidia-fabricmanager`; /var/log/fabricmanager.log says why it stopped."
	registered := !slices.ContainsFunc(f.gpus, func(g seen) bool { return g.Fabric.Value.State != fabricCompleted })
	switch {
	case !m.needed || m.running:
	case m.version != "" && f.nvml.Driver != "" && m.version != f.nvml.Driver:
		return result.Failed.Because(ReasonFabricManagerMismatch, "Fabric Manager does not run: it is version %s, and the driver is %s", m.version, f.nvml.Driver).
			Fix("Install the Fabric Manager of the driver's version, and hold both packages.")
	case !registered && f.fabricStarting:
		return result.Waiting.Because(ReasonFabricManagerDown, "Fabric Manager has not started yet")
	case !registered:
		return result.Failed.Because(ReasonFabricManagerDown, "Fabric Manager does not run, so CUDA cannot start").Fix(start)
	}
	join := start
	if f.shape.FabricManager == "no" {
		join = "Fabric Manager runs on this rack's switches. Drain and reboot the node; if that does not help, tell Oracle."
	}
	noFabric := result.Skipped.Because(ReasonNoFabric, "this machine has no NVLink fabric")
	finding := f.each("the NVLink fabric is up", func(g seen) result.Finding {
		fabric := g.Fabric.Value
		// Each field of the mask is two bits, where 1 is a fault and 2 is fine.
		faulty := func(shift int) bool { return fabric.Health>>shift&3 == 1 }
		switch {
		case !g.Fabric.Known() && !g.Fabric.Code.Inapplicable():
			return unlessSilent(g.Fabric.Code)
		case fabric.State == fabricUnsupported && m.needed: // an A100 has only the manager to show
		case fabric.State == fabricUnsupported, f.shape.NVLinks == 0, len(f.bus) == 1 && fabric.State != fabricCompleted:
			return noFabric
		case fabric.State != fabricCompleted && f.fabricStarting:
			return result.Waiting.Because(ReasonFabricNotReady, "is still joining the NVLink fabric")
		case fabric.State != fabricCompleted:
			return result.Failed.Because(ReasonFabricNotReady, "has not joined the NVLink fabric, so CUDA cannot start").Fix("%s", join)
		case sample.Code(fabric.Status).Inapplicable():
			return noFabric
		case fabric.Status != 0:
			return result.Failed.Because(ReasonFabricUnhealthy, "failed to join the NVLink fabric, with NVML code %d", fabric.Status).Needs(result.Reboot).Fix(result.RebootRemedy)
		case faulty(4) || fabric.Health>>8&0xf > 1: // a route, or the configuration
			return result.Failed.Because(ReasonFabricUnhealthy, "has a bad route or setting in the NVLink fabric (mask %#x)", fabric.Health).Needs(result.Reboot).Fix(result.RebootRemedy)
		case faulty(0) || faulty(2) || faulty(6):
			return result.Warning.Because(ReasonFabricDegraded, "has lost bandwidth or is recovering in the NVLink fabric (mask %#x)", fabric.Health).Fix("See `nvidia-smi -q`, under Fabric.")
		}
		return result.Finding{State: result.OK}
	})
	if m.needed && !m.running && finding.State == result.OK {
		return result.Warning.Because(ReasonFabricManagerDown, "Fabric Manager %s has stopped; the fabric is still up", cmp.Or(m.version, f.nvml.Driver)).Fix(start)
	}
	return finding
}
