package gpu

import (
	"okenode/probes/check"
	"okenode/probes/crioconf"
	"okenode/probes/gpu/module"
	"okenode/probes/result"
)

// CountCheck declares gpu.count.
var CountCheck = check.Check[*Facts]{
	Name:    "gpu.count",
	Summary: "The shape, the PCI bus and NVML agree on which GPUs the machine has.",
	Reasons: []result.Reason{
		ReasonGPUMissing, ReasonGPULost, ReasonUnexpectedGPUs, ReasonExpectedCountUnknown, ReasonNoGPUs,
	},
	Judge: Count,
}

// DriverCheck declares gpu.driver.
var DriverCheck = check.Check[*Facts]{
	Name:    "gpu.driver",
	Summary: "NVIDIA's driver is loaded, matches its libraries, and answers.",
	Reasons: []result.Reason{
		ReasonDriverNotLoaded, ReasonDriverMismatch, ReasonDriverUnresponsive, ReasonNVMLTimeout,
		ReasonNVMLUnavailable, ReasonPaused, ReasonNotNVIDIA,
	},
	Judge: Driver,
}

// RecoveryCheck declares gpu.recovery.
var RecoveryCheck = check.Check[*Facts]{
	Name:    "gpu.recovery",
	Summary: "The driver asks for no reset, reboot or other recovery of any GPU.",
	Reasons: []result.Reason{
		ReasonResetRequired, ReasonRebootRequired, ReasonHardwareFault, ReasonRecoveryAdvised,
		ReasonInfoROMCorrupt, ReasonQueryFailed,
	},
	Judge: Recovery,
}

// ECCCheck declares gpu.ecc.
var ECCCheck = check.Check[*Facts]{
	Name:    "gpu.ecc",
	Summary: "No GPU has had an uncorrected memory error since its last reset.",
	Reasons: []result.Reason{ReasonUncorrectedECC, ReasonSRAMThresholdExceeded, ReasonQueryFailed},
	Judge:   ECC,
}

// RemapCheck declares gpu.remap.
var RemapCheck = check.Check[*Facts]{
	Name:    "gpu.remap",
	Summary: "Every GPU can still remap its bad memory rows.",
	Reasons: []result.Reason{
		ReasonRemapFailed, ReasonSparesExhausted, ReasonRemapPending, ReasonManyRowsRemapped,
		ReasonQueryFailed,
	},
	Judge: Remap,
}

// NVLinkCheck declares gpu.nvlink.
var NVLinkCheck = check.Check[*Facts]{
	Name:    "gpu.nvlink",
	Summary: "Every GPU has all of its NVLinks up.",
	Reasons: []result.Reason{
		ReasonNVLinkDown, ReasonNVLinkErrors, ReasonNoNVLink, ReasonMIGEnabled, ReasonQueryFailed,
	},
	Judge: NVLink,
}

// FabricCheck declares gpu.fabric.
var FabricCheck = check.Check[*Facts]{
	Name:    "gpu.fabric",
	Summary: "The fabric manager runs, and every GPU has joined the NVSwitch fabric.",
	Reasons: []result.Reason{
		ReasonFabricManagerDown, ReasonFabricManagerMismatch, ReasonFabricNotReady, ReasonFabricUnhealthy,
		ReasonFabricDegraded, ReasonNoFabric, ReasonQueryFailed,
	},
	Judge: Fabric,
}

// PCIeCheck declares gpu.pcie.
var PCIeCheck = check.Check[*Facts]{
	Name:    "gpu.pcie",
	Summary: "Every GPU's PCIe link has its full width and few replays.",
	Reasons: []result.Reason{ReasonPCIeNarrow, ReasonPCIeReplays, ReasonQueryFailed},
	Judge:   PCIe,
}

// ThermalCheck declares gpu.thermal.
var ThermalCheck = check.Check[*Facts]{
	Name:    "gpu.thermal",
	Summary: "No GPU stays too hot, or slowed by its hardware.",
	Reasons: []result.Reason{ReasonSlowdown, ReasonHot, ReasonQueryFailed},
	Judge:   Thermal,
}

// PersistenceCheck declares gpu.persistence.
var PersistenceCheck = check.Check[*Facts]{
	Name:    "gpu.persistence",
	Summary: "Persistence mode is on.",
	Reasons: []result.Reason{ReasonPersistenceOff, ReasonQueryFailed},
	Judge:   Persistence,
}

// MIGCheck declares gpu.mig.
var MIGCheck = check.Check[*Facts]{
	Name:    "gpu.mig",
	Summary: "No GPU is left in the middle of a MIG change.",
	Reasons: []result.Reason{ReasonMIGWithoutInstances, ReasonMIGModePending, ReasonQueryFailed},
	Judge:   MIG,
}

// RuntimeCheck declares gpu.runtime.
var RuntimeCheck = check.Check[*Facts]{
	Name:    "gpu.runtime",
	Summary: "CRI-O has what it needs to give a container a GPU.",
	Reasons: []result.Reason{
		crioconf.ReasonRuntimePathMissing, ReasonCDISpecStale, ReasonOldHook, ReasonNoGPURuntime,
	},
	Judge: Runtime,
}

// ModuleCheck declares gpu.module.
var ModuleCheck = check.Check[*Facts]{
	Name:    "gpu.module",
	Summary: "NVIDIA's kernel module can be built and loaded, also for the next kernel.",
	Reasons: []result.Reason{
		module.ReasonHeadersUnavailable, module.ReasonNouveauLoaded, module.ReasonSecureBootOn,
		module.ReasonNextKernelNoModule, module.ReasonEntitlementMissing, module.ReasonEntitlementExpired,
		module.ReasonEntitlementLacksRepos,
	},
	OnlyWarns: true,
	Judge:     Module,
}
