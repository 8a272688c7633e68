// Package sample is what okenode-nvml prints and okenode reads.
package sample

// Code is an NVML return code. Its text differs between libraries; the number does not.
type Code int

// The codes that change a verdict.
const (
	Success         Code = 0
	DriverNotLoaded Code = 9
	LibraryNotFound Code = 12
	GPUIsLost       Code = 15
	VersionMismatch Code = 18
	NotReady        Code = 27
)

// Sample is one look at the GPUs.
type Sample struct {
	// Code is the result of initialising NVML and counting the GPUs.
	Code   Code   `json:"code"`
	Driver string `json:"driver,omitempty"`
	GPUs   []GPU  `json:"gpus"`
}

// GPU is one that NVML counts. Unless Code is Success, nothing else is known of it.
type GPU struct {
	Code Code `json:"code"`
	// Address is in sysfs's form, 0000:0f:00.0.
	Address string `json:"address,omitempty"`
	Name    string `json:"name,omitempty"`
	UUID    string `json:"uuid,omitempty"`
	Serial  string `json:"serial,omitempty"`
}
