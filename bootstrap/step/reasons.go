package step

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonAfterOtherSteps  = result.Reason{Code: "AfterOtherSteps", HoldsNothing: "the step that it waits for holds the node"}
	ReasonChangeFailed     = result.Reason{Code: "ChangeFailed"}
	ReasonGateRunning      = result.Reason{Code: "GateRunning"}
	ReasonJobRunning       = result.Reason{Code: "JobRunning"}
	ReasonNoEffect         = result.Reason{Code: "NoEffect"}
	ReasonNotOurs          = result.Reason{Code: "NotOurs"}
	ReasonObserveOnly      = result.Reason{Code: "ObserveOnly"}
	ReasonRepairsExhausted = result.Reason{Code: "RepairsExhausted"}
	ReasonStepOff          = result.Reason{Code: "StepOff"}
	ReasonTakenOver        = result.Reason{Code: "TakenOver"}
)
