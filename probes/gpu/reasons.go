package gpu

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonCDISpecStale          = result.Reason{Code: "CDISpecStale"}
	ReasonDriverMismatch        = result.Reason{Code: "DriverMismatch"}
	ReasonDriverNotLoaded       = result.Reason{Code: "DriverNotLoaded"}
	ReasonDriverUnresponsive    = result.Reason{Code: "DriverUnresponsive"}
	ReasonExpectedCountUnknown  = result.Reason{Code: "ExpectedCountUnknown", HoldsNothing: "a shape that is newer than okenode would never take a pod"}
	ReasonFabricDegraded        = result.Reason{Code: "FabricDegraded"}
	ReasonFabricManagerDown     = result.Reason{Code: "FabricManagerDown"}
	ReasonFabricManagerMismatch = result.Reason{Code: "FabricManagerMismatch"}
	ReasonFabricNotReady        = result.Reason{Code: "FabricNotReady"}
	ReasonFabricUnhealthy       = result.Reason{Code: "FabricUnhealthy"}
	ReasonGPULost               = result.Reason{Code: "GPULost"}
	ReasonGPUMissing            = result.Reason{Code: "GPUMissing"}
	ReasonHardwareFault         = result.Reason{Code: "HardwareFault"}
	ReasonHot                   = result.Reason{Code: "Hot"}
	ReasonInfoROMCorrupt        = result.Reason{Code: "InfoROMCorrupt"}
	ReasonMIGEnabled            = result.Reason{Code: "MIGEnabled"}
	ReasonMIGModePending        = result.Reason{Code: "MIGModePending"}
	ReasonMIGWithoutInstances   = result.Reason{Code: "MIGWithoutInstances"}
	ReasonManyRowsRemapped      = result.Reason{Code: "ManyRowsRemapped"}
	ReasonNVLinkDown            = result.Reason{Code: "NVLinkDown"}
	ReasonNVLinkErrors          = result.Reason{Code: "NVLinkErrors"}
	ReasonNVMLTimeout           = result.Reason{Code: "NVMLTimeout"}
	ReasonNVMLUnavailable       = result.Reason{Code: "NVMLUnavailable"}
	ReasonNoFabric              = result.Reason{Code: "NoFabric"}
	ReasonNoGPURuntime          = result.Reason{Code: "NoGPURuntime"}
	ReasonNoGPUs                = result.Reason{Code: "NoGPUs"}
	ReasonNoNVLink              = result.Reason{Code: "NoNVLink"}
	ReasonNotNVIDIA             = result.Reason{Code: "NotNVIDIA"}
	ReasonOldHook               = result.Reason{Code: "OldHook"}
	ReasonPCIeNarrow            = result.Reason{Code: "PCIeNarrow"}
	ReasonPCIeReplays           = result.Reason{Code: "PCIeReplays"}
	ReasonPaused                = result.Reason{Code: "Paused"}
	ReasonPersistenceOff        = result.Reason{Code: "PersistenceOff"}
	ReasonQueryFailed           = result.Reason{Code: "QueryFailed"}
	ReasonRebootRequired        = result.Reason{Code: "RebootRequired"}
	ReasonRecoveryAdvised       = result.Reason{Code: "RecoveryAdvised"}
	ReasonRemapFailed           = result.Reason{Code: "RemapFailed"}
	ReasonRemapPending          = result.Reason{Code: "RemapPending"}
	ReasonResetRequired         = result.Reason{Code: "ResetRequired"}
	ReasonSRAMThresholdExceeded = result.Reason{Code: "SRAMThresholdExceeded"}
	ReasonSlowdown              = result.Reason{Code: "Slowdown"}
	ReasonSparesExhausted       = result.Reason{Code: "SparesExhausted"}
	ReasonUncorrectedECC        = result.Reason{Code: "UncorrectedECC"}
	ReasonUnexpectedGPUs        = result.Reason{Code: "UnexpectedGPUs"}
)
