package rdma

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonACSEnabled         = result.Reason{Code: "ACSEnabled"}
	ReasonAgentNotDone       = result.Reason{Code: "AgentNotDone"}
	ReasonAgentOld           = result.Reason{Code: "AgentOld"}
	ReasonFabricPortsUnknown = result.Reason{Code: "FabricPortsUnknown", HoldsNothing: "a shape that is newer than okenode would never take a pod"}
	ReasonFabricStarting     = result.Reason{Code: "FabricStarting"}
	ReasonGIDMoved           = result.Reason{Code: "GIDMoved"}
	ReasonInPod              = result.Reason{Code: "InPod"}
	ReasonInfiniBand         = result.Reason{Code: "InfiniBand"}
	ReasonNo8021X            = result.Reason{Code: "No8021X"}
	ReasonNoAddress          = result.Reason{Code: "NoAddress"}
	ReasonNoAgent            = result.Reason{Code: "NoAgent"}
	ReasonNoClusterNetwork   = result.Reason{Code: "NoClusterNetwork"}
	ReasonNoGPUDirect        = result.Reason{Code: "NoGPUDirect"}
	ReasonNoNVIDIADriver     = result.Reason{Code: "NoNVIDIADriver"}
	ReasonNoRDMA             = result.Reason{Code: "NoRDMA"}
	ReasonNotAuthenticated   = result.Reason{Code: "NotAuthenticated"}
	ReasonOneLook            = result.Reason{Code: "OneLook"}
	ReasonPortDown           = result.Reason{Code: "PortDown"}
	ReasonPortDropped        = result.Reason{Code: "PortDropped"}
	ReasonPortErrors         = result.Reason{Code: "PortErrors"}
	ReasonPortFlapping       = result.Reason{Code: "PortFlapping"}
	ReasonPortMissing        = result.Reason{Code: "PortMissing"}
	ReasonPortSlow           = result.Reason{Code: "PortSlow"}
	ReasonWrongMTU           = result.Reason{Code: "WrongMTU"}
)
