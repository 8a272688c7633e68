// Package sample is what okenode-nvml prints and okenode reads.
package sample

// Code is an NVML return code. Its text differs between libraries; the number does not.
type Code int

// The codes that change a verdict.
const (
	Success           Code = 0
	InvalidArgument   Code = 2
	NotSupported      Code = 3
	InsufficientPower Code = 8
	DriverNotLoaded   Code = 9
	IRQIssue          Code = 11
	LibraryNotFound   Code = 12
	FunctionNotFound  Code = 13
	CorruptedInfoROM  Code = 14
	GPUIsLost         Code = 15
	ResetRequired     Code = 16
	VersionMismatch   Code = 18
	StructMismatch    Code = 25
	Deprecated        Code = 26
	NotReady          Code = 27
)

// Inapplicable reports whether this GPU or driver simply has no such thing. A driver calls a field
// or a link that it has never heard of an invalid argument.
func (c Code) Inapplicable() bool {
	return c == InvalidArgument || c == NotSupported || c == FunctionNotFound || c == StructMismatch || c == Deprecated
}

// Answer is one query's. Value means something only if Code is Success.
type Answer[T any] struct {
	Value T    `json:"value,omitzero"`
	Code  Code `json:"code,omitzero"`
}

// Known reports whether there is a value.
func (a Answer[T]) Known() bool { return a.Code == Success }

// Sample is one look at the GPUs.
type Sample struct {
	// Code is the result of initialising NVML and counting the GPUs.
	Code   Code   `json:"code"`
	Driver string `json:"driver,omitempty"`
	// CUDA is the newest version that the driver serves, as 12080 for 12.8.
	CUDA int   `json:"cuda,omitempty"`
	GPUs []GPU `json:"gpus"`
	// Refusal says which call of an Order failed.
	Refusal string `json:"refusal,omitempty"`
}

// GPU is one that NVML counts. Without an Address, only Code is known of it.
type GPU struct {
	// Code is the gravest thing that any query said of the GPU itself, such as GPUIsLost.
	Code Code `json:"code"`
	// Unanswered counts the queries that apply and failed.
	Unanswered int `json:"unanswered,omitempty"`
	// Address is in sysfs's form, 0000:0f:00.0.
	Address string `json:"address,omitempty"`
	Name    string `json:"name,omitempty"`
	UUID    string `json:"uuid,omitempty"`
	Serial  string `json:"serial,omitempty"`
	// PCIID is the device's id and then the vendor's, as 0x233010de.
	PCIID uint32 `json:"pciID,omitempty"`
	// MemoryMiB and Capability, the compute capability, are zero if they are not known.
	MemoryMiB  uint64 `json:"memoryMiB,omitempty"`
	Capability [2]int `json:"capability,omitzero"`

	Recovery    Answer[uint64] `json:"recovery,omitzero"`
	Persistence Answer[bool]   `json:"persistence,omitzero"`

	MIG Answer[bool] `json:"mig,omitzero"`
	// MIGAfterReset is the pending mode.
	MIGAfterReset bool               `json:"migAfterReset,omitempty"`
	Profiles      []Profile          `json:"profiles,omitempty"`
	Instances     Answer[[]Instance] `json:"instances,omitzero"`
	// MIGDevices has the UUID of each compute instance, by NVML's index.
	MIGDevices Answer[map[int]string] `json:"migDevices,omitzero"`

	// Uncorrected counts ECC errors since the last reset.
	Uncorrected   Answer[uint64] `json:"uncorrected,omitzero"`
	SRAMExceeded  Answer[bool]   `json:"sramExceeded,omitzero"`
	RepairPending Answer[bool]   `json:"repairPending,omitzero"`
	Rows          Answer[Spares] `json:"rows,omitzero"`
	Pages         Answer[Spares] `json:"pages,omitzero"`

	// Links says of each NVLink that exists whether it is up.
	Links      Answer[[]bool] `json:"links,omitzero"`
	LinkErrors Answer[uint64] `json:"linkErrors,omitzero"`
	Fabric     Answer[Fabric] `json:"fabric,omitzero"`

	Width         Answer[int] `json:"width,omitzero"`
	MaxWidth      Answer[int] `json:"maxWidth,omitzero"`
	MaxGeneration Answer[int] `json:"maxGeneration,omitzero"`
	Replays       Answer[int] `json:"replays,omitzero"`

	ClockEvents       Answer[uint64] `json:"clockEvents,omitzero"`
	Temperature       Answer[uint32] `json:"temperature,omitzero"`
	TemperatureLimit  Answer[uint32] `json:"temperatureLimit,omitzero"`
	MemoryTemperature Answer[uint64] `json:"memoryTemperature,omitzero"`
	MemoryLimit       Answer[uint32] `json:"memoryLimit,omitzero"`
}

// Spares is the state of remapped rows or of retired pages.
type Spares struct {
	Used    int  `json:"used,omitzero"`
	Pending bool `json:"pending,omitzero"`
	Failed  bool `json:"failed,omitzero"`
}

// Fabric is a GPU's registration with the NVLink fabric, in NVML's numbers.
type Fabric struct {
	State  uint8  `json:"state"`
	Status uint32 `json:"status,omitzero"`
	Health uint32 `json:"health,omitzero"`
}
