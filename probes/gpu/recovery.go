package gpu

import (
	"okenode/probes/check"
	"okenode/probes/gpu/sample"
	"okenode/probes/result"
)

// RecoveryCheck is gpu.recovery.
var RecoveryCheck = check.Check[*Facts]{
	Name:    "gpu.recovery",
	Summary: "The driver asks for no reset, reboot or other recovery of any GPU.",
	Reasons: withPerGPUReasons(
		ReasonResetRequired, ReasonRebootRequired, ReasonHardwareFault, ReasonRecoveryAdvised, ReasonInfoROMCorrupt,
	),
	Judge: Recovery,
}

// The reasons of gpu.recovery.
var (
	ReasonResetRequired = result.Reason{
		Code:    "ResetRequired",
		Meaning: "The driver reports that the GPU needs a reset before it can be used again.",
		Remedy:  result.ResetRemedy,
		Action:  result.ResetGPU,
	}
	ReasonRebootRequired = result.Reason{
		Code:    "RebootRequired",
		Meaning: "The driver reports that the GPU cannot be used again until the machine has rebooted.",
		Remedy:  result.RebootRemedy,
		Action:  result.Reboot,
	}
	ReasonHardwareFault = result.Reason{
		Code:    "HardwareFault",
		Meaning: "The driver reports that the GPU gets too little power, or that its interrupt does not work.",
		Remedy:  result.ServiceRemedy,
		Action:  result.Service,
	}
	ReasonRecoveryAdvised = result.Reason{
		Code: "RecoveryAdvised",
		Meaning: "The driver advises an action that is neither a reset nor a reboot, " +
			"such as draining peer-to-peer traffic (3) or recovering the IMEX domain (5).",
		Remedy: "See `nvidia-smi -q`, under GPU Recovery Action.",
	}
	ReasonInfoROMCorrupt = result.Reason{
		Code: "InfoROMCorrupt",
		Meaning: "The GPU's InfoROM, which stores its serial and its error history, is damaged. " +
			"The GPU still computes.",
		Remedy: tellOracle,
	}
)

// deviceFaults has the finding for each code that is about the GPU itself, whichever query meets it.
var deviceFaults = map[sample.Code]result.Finding{
	sample.Lost:              result.Failed.Because(ReasonGPULost, "is lost"),
	sample.ResetRequired:     result.Failed.Because(ReasonResetRequired, "needs a reset, says the driver"),
	sample.InsufficientPower: result.Failed.Because(ReasonHardwareFault, "has too little power"),
	sample.InterruptFault:    result.Failed.Because(ReasonHardwareFault, "has trouble with its interrupt"),
	sample.ROMCorrupt:        result.Warning.Because(ReasonInfoROMCorrupt, "has a damaged InfoROM"),
}

// Recovery judges gpu.recovery: the driver itself asks for nothing.
func Recovery(f *Facts) result.Finding {
	return f.judgeEach("the driver asks for no recovery", func(g observed) result.Finding {
		advice := judgeRecoveryAction(g.Recovery)
		fault, hasFault := deviceFaults[g.Code]
		// A reset or a reboot that the driver asks for outranks any fault but one that needs service.
		faultWins := advice.State != result.Failed || fault.Action == result.Service
		if hasFault && faultWins {
			return fault
		}
		return advice
	})
}

func judgeRecoveryAction(action sample.Answer[sample.RecoveryAction]) result.Finding {
	switch action.Value {
	case sample.RecoveryNone:
		return okIfAnswered(action.Code)
	case sample.RecoveryReset, sample.RecoveryDrainAndReset, sample.RecoveryBusReset:
		return deviceFaults[sample.ResetRequired]
	case sample.RecoveryNodeReboot, sample.RecoverySystemReboot:
		return result.Failed.Because(ReasonRebootRequired, "needs a reboot, says the driver")
	default:
		return result.Warning.Because(ReasonRecoveryAdvised, "has the driver's recovery action %d", action.Value)
	}
}
