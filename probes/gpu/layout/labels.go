package layout

import "okenode/probes/result"

// StepName is the name of the step that applies a layout.
const StepName = "mig"

// ReasonDevicesNotOffered is the mig step's. It is declared here because the plugin's MIG roll stops on it.
var ReasonDevicesNotOffered = result.Reason{
	Code: "DevicesNotOffered",
	Meaning: "The GPUs have the requested MIG layout, but two minutes after the change " +
		"the device plugin still did not offer the new devices.",
	Remedy: "Delete the plugin's pod on this node, and read its log: its MIG strategy may refuse the layout.",
}

// The labels through which a layout is requested and reported. They are the GPU Operator's.
const (
	// ConfigLabel names the requested layout.
	ConfigLabel = "nvidia.com/mig.config"
	// StateLabel says how far the change has come.
	StateLabel = "nvidia.com/mig.config.state"
	// DeployPrefix starts the labels that turn each of the Operator's pods on or off for a Node.
	DeployPrefix = "nvidia.com/gpu.deploy."
	// ManagerLabel turns on the Operator's mig-manager, which then applies the layout in place of okenode.
	ManagerLabel = DeployPrefix + "mig-manager"
)

// The values of StateLabel.
const (
	StatePending = "pending"
	StateSuccess = "success"
	StateFailed  = "failed"
	// StateRebooting is set only by the Operator's mig-manager: okenode never reboots for a change.
	StateRebooting = "rebooting"
)

// ManagerIsOn reports whether the Operator's mig-manager owns MIG on the Node with these labels.
// It still does while the Operator has paused it, which puts another value than "true" in the label.
func ManagerIsOn(labels map[string]string) bool {
	return labels[ManagerLabel] != "" && labels[ManagerLabel] != "false"
}
