package sample

// nvmlNotSupported are NVML's other ways to say NotSupported.
var nvmlNotSupported = []Code{
	2,  // INVALID_ARGUMENT: a field or a link that the driver has never heard of
	25, // ARGUMENT_VERSION_MISMATCH
	26, // DEPRECATED
}

// NVIDIADriver is the part of a Sample that only NVIDIA's driver fills.
type NVIDIADriver struct {
	// CUDA is the newest version that the driver serves, as 12080 for 12.8.
	CUDA int `json:"cuda,omitempty"`
	// Refusal says which call of an Order failed.
	Refusal string `json:"refusal,omitempty"`
}

// NVIDIA is the part of a GPU that only NVIDIA's have. Other vendors' GPUs take NotNVIDIA's.
type NVIDIA struct {
	// Capability is the compute capability, or zero if that is not known.
	Capability  [2]int                 `json:"capability,omitzero"`
	Recovery    Answer[RecoveryAction] `json:"recovery,omitzero"`
	Persistence Answer[bool]           `json:"persistence,omitzero"`

	MIG Answer[bool] `json:"mig,omitzero"`
	// MIGAfterReset is the pending mode.
	MIGAfterReset bool               `json:"migAfterReset,omitempty"`
	Profiles      []Profile          `json:"profiles,omitempty"`
	Instances     Answer[[]Instance] `json:"instances,omitzero"`
	// MIGDevices has the UUID of each compute instance, by NVML's index.
	MIGDevices Answer[map[int]string] `json:"migDevices,omitzero"`

	SRAMExceeded Answer[bool] `json:"sramExceeded,omitzero"`
	// RepairPending is set if a memory channel or a compute unit waits for a reset to be replaced.
	RepairPending Answer[bool]   `json:"repairPending,omitzero"`
	RemappedRows  Answer[Spares] `json:"rows,omitzero"`

	Fabric Answer[Fabric] `json:"fabric,omitzero"`
}

// NotNVIDIA returns the NVIDIA part of another vendor's GPU. The zero value would not do:
// a zero Answer is a successful one, and would read as persistence mode off, for example.
func NotNVIDIA() NVIDIA {
	unsupported := Answer[bool]{Code: NotSupported}
	return NVIDIA{
		Recovery:      Answer[RecoveryAction]{Code: NotSupported},
		Persistence:   unsupported,
		MIG:           unsupported,
		SRAMExceeded:  unsupported,
		RepairPending: unsupported,
		RemappedRows:  Answer[Spares]{Code: NotSupported},
		Fabric:        Answer[Fabric]{Code: NotSupported},
	}
}

// RecoveryAction is what the driver says that a GPU needs.
type RecoveryAction uint64

// The actions that have a verdict of their own. 3 is to drain peer traffic, and 5 to recover the IMEX domain.
const (
	RecoveryNone          RecoveryAction = 0
	RecoveryReset         RecoveryAction = 1
	RecoveryNodeReboot    RecoveryAction = 2
	RecoveryDrainAndReset RecoveryAction = 4
	RecoveryBusReset      RecoveryAction = 6
	RecoverySystemReboot  RecoveryAction = 7
)

// Fabric is a GPU's registration with the NVLink fabric, in NVML's numbers.
type Fabric struct {
	State uint8 `json:"state"`
	// Status is the outcome of the registration, once that has completed.
	Status Code `json:"status,omitzero"`
	// Health is a mask of the fields below.
	Health uint32 `json:"health,omitzero"`
}

const (
	fabricStateNotSupported = 0
	fabricStateCompleted    = 3

	// Where each field of Health starts. All but the last have two bits, where 1 is a fault and 2 is fine.
	healthDegradedBandwidth = 0
	healthRouteRecovery     = 2
	healthRouteUnhealthy    = 4
	healthTimeoutRecovery   = 6
	// healthConfiguration has four bits, where anything above 1 names a mistake.
	healthConfiguration = 8
)

// Supported reports whether the GPU registers with a fabric at all.
func (f Fabric) Supported() bool { return f.State != fabricStateNotSupported }

// Registered reports whether the registration has completed. Status says whether it succeeded.
func (f Fabric) Registered() bool { return f.State == fabricStateCompleted }

// Unhealthy reports a bad route or a wrong configuration.
func (f Fabric) Unhealthy() bool {
	misconfigured := (f.Health>>healthConfiguration)&0xf > 1
	return f.hasFault(healthRouteUnhealthy) || misconfigured
}

// Degraded reports lost bandwidth, or a recovery in progress.
func (f Fabric) Degraded() bool {
	recovering := f.hasFault(healthRouteRecovery) || f.hasFault(healthTimeoutRecovery)
	return f.hasFault(healthDegradedBandwidth) || recovering
}

func (f Fabric) hasFault(field int) bool { return (f.Health>>field)&3 == 1 }
