package gpu

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"okenode/probes/check"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
)

// FabricCheck is gpu.fabric.
var FabricCheck = check.Check[*Facts]{
	Name:    "gpu.fabric",
	Summary: "Fabric Manager runs where it is needed, and every GPU has joined the NVLink fabric.",
	Reasons: withPerGPUReasons(
		ReasonFabricManagerDown, ReasonFabricManagerMismatch, ReasonFabricNotReady, ReasonFabricUnhealthy,
		ReasonFabricDegraded, ReasonNoFabric,
	),
	Judge: Fabric,
}

const restartManager = "`systemctl restart nvidia-fabricmanager`; /var/log/fabricmanager.log says why it stopped."

// The reasons of gpu.fabric.
var (
	ReasonFabricManagerDown = result.Reason{
		Code: "FabricManagerDown",
		Meaning: "This machine's NVSwitches need NVIDIA's Fabric Manager, and it does not run, so CUDA cannot start. " +
			"The check waits during gpu.bootWindow, and only warns if the fabric is still up.",
		Remedy: restartManager,
	}
	ReasonFabricManagerMismatch = result.Reason{
		Code:    "FabricManagerMismatch",
		Meaning: "Fabric Manager does not run, and cannot: its version differs from the driver's.",
		Remedy:  "Install the Fabric Manager of the driver's version, and hold both packages.",
	}
	ReasonFabricNotReady = result.Reason{
		Code: "FabricNotReady",
		Meaning: "A GPU has not registered with the NVLink fabric, so CUDA cannot start on it. " +
			"The check waits during gpu.bootWindow, and for ten minutes after a late driver or a pause.",
		Remedy: restartManager,
	}
	ReasonFabricUnhealthy = result.Reason{
		Code: "FabricUnhealthy",
		Meaning: "A GPU failed to register with the NVLink fabric, " +
			"or reports a bad route or a wrong configuration in it.",
		Remedy: result.RebootRemedy,
		Action: result.Reboot,
	}
	ReasonFabricDegraded = result.Reason{
		Code: "FabricDegraded",
		Meaning: "A GPU reports reduced bandwidth in the NVLink fabric, or a recovery in progress. " +
			"Jobs may run slower.",
		Remedy: "See `nvidia-smi -q`, under Fabric.",
	}
	ReasonNoFabric = result.Reason{
		Code:    "NoFabric",
		Meaning: "This machine's GPUs are not joined by NVSwitches.",
		Remedy:  nothingToDo,
	}
)

// fabricManager is the state of NVIDIA's Fabric Manager.
type fabricManager struct {
	needed, running bool
	// version is read only while it does not run.
	version string
}

var managerVersion = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)

func probeFabricManager(ctx context.Context, h *host.Host, f *Facts) fabricManager {
	m := fabricManager{needed: f.shape.FabricManager == "yes"}
	if f.shape.FabricManager == "-" { // the table of shapes does not say
		m.needed = len(f.bus) > 1 && hasNVSwitch(h)
	}
	if !m.needed {
		return m
	}
	// The GPU Operator runs it in a container, with no unit.
	unit, _ := h.Unit(ctx, "nvidia-fabricmanager.service")
	m.running = unit.State == "active" || len(h.Processes("nv-fabricmanage")) > 0
	if !m.running && h.Program("nv-fabricmanager") != "" {
		out, _ := h.Run(ctx, "nv-fabricmanager", "--version")
		m.version = managerVersion.FindString(out)
	}
	return m
}

// Fabric judges gpu.fabric: Fabric Manager runs where the board needs it, and each GPU has joined the fabric.
func Fabric(f *Facts) result.Finding {
	judgeGPUs := func() result.Finding { return f.judgeEach("the NVLink fabric is up", f.judgeRegistration) }
	if !f.manager.needed || f.manager.running {
		return judgeGPUs()
	}

	manager, driver := f.manager.version, f.sample.Driver
	versionsKnown := manager != "" && driver != ""
	anyUnregistered := slices.ContainsFunc(f.gpus, func(g observed) bool { return !g.Fabric.Value.Registered() })
	switch {
	case versionsKnown && manager != driver:
		return result.Failed.Because(ReasonFabricManagerMismatch,
			"Fabric Manager does not run: it is version %s, and the driver is %s", manager, driver)
	case anyUnregistered && f.fabricStarting:
		return result.Waiting.Because(ReasonFabricManagerDown, "Fabric Manager has not started yet")
	case anyUnregistered:
		return result.Failed.Because(ReasonFabricManagerDown, "Fabric Manager does not run, so CUDA cannot start")
	}
	if finding := judgeGPUs(); finding.State != result.OK {
		return finding
	}
	return result.Warning.Because(ReasonFabricManagerDown,
		"Fabric Manager %s has stopped; the fabric is still up", cmp.Or(manager, driver))
}

func (f *Facts) judgeRegistration(g observed) result.Finding {
	fabric := g.Fabric.Value
	noFabric := result.Skipped.Because(ReasonNoFabric, "this machine has no NVLink fabric")
	loneGPU := len(f.bus) == 1 && !fabric.Registered()
	switch {
	case g.Fabric.Failed():
		return okIfAnswered(g.Fabric.Code)
	case !fabric.Supported() && f.manager.needed:
		return result.Finding{State: result.OK} // an A100 reports no registration, so Fabric Manager is all that shows
	case !fabric.Supported(), f.shape.NVLinks == 0, loneGPU:
		return noFabric
	case !fabric.Registered():
		return f.notRegistered()
	case fabric.Status.Inapplicable():
		return noFabric
	case fabric.Status != sample.Success:
		return result.Failed.Because(ReasonFabricUnhealthy,
			"failed to join the NVLink fabric, with NVML code %d", fabric.Status)
	case fabric.Unhealthy():
		return result.Failed.Because(ReasonFabricUnhealthy,
			"has a bad route or setting in the NVLink fabric (mask %#x)", fabric.Health)
	case fabric.Degraded():
		return result.Warning.Because(ReasonFabricDegraded,
			"has lost bandwidth or is recovering in the NVLink fabric (mask %#x)", fabric.Health)
	}
	return result.Finding{State: result.OK}
}

func (f *Facts) notRegistered() result.Finding {
	if f.fabricStarting {
		return result.Waiting.Because(ReasonFabricNotReady, "is still joining the NVLink fabric")
	}
	finding := result.Failed.Because(ReasonFabricNotReady, "has not joined the NVLink fabric, so CUDA cannot start")
	if f.shape.FabricManager == "no" {
		return finding.Fix("Fabric Manager runs on this rack's switches. " +
			"Drain and reboot the node; if that does not help, tell Oracle.")
	}
	return finding
}
