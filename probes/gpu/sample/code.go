package sample

import "slices"

// Code is the outcome of a query, or of starting the vendor's library. The numbers are stored in bundles, so
// they never change. They equal NVML's return codes; a child for another vendor maps its own onto these.
// A number without a name here is a failure that changes no verdict but "unknown".
type Code int

// The outcomes that any vendor's library can have.
const (
	Success Code = 0
	// NotSupported says that this GPU or driver has no such feature.
	NotSupported Code = 3
	// FunctionNotFound says that the library is older than the query.
	FunctionNotFound Code = 13

	DriverNotLoaded Code = 9
	LibraryNotFound Code = 12
	DriverNotReady  Code = 27
	// VersionMismatch says that the library and the kernel module are of different versions.
	VersionMismatch Code = 18

	// The rest are about the GPU itself, whichever query meets them.

	InsufficientPower Code = 8
	InterruptFault    Code = 11
	// ROMCorrupt is about the board's own store of its serial and its error history: NVIDIA's InfoROM.
	ROMCorrupt    Code = 14
	Lost          Code = 15
	ResetRequired Code = 16
)

// Inapplicable reports whether the query failed only because this GPU or driver has no such thing.
func (c Code) Inapplicable() bool {
	unsupported := c == NotSupported || c == FunctionNotFound
	return unsupported || slices.Contains(nvmlNotSupported, c)
}

// NoDriver reports whether the library could not start because there is no driver yet.
func (c Code) NoDriver() bool {
	return slices.Contains([]Code{DriverNotLoaded, LibraryNotFound, DriverNotReady}, c)
}

// deviceFaults are the codes that are about the GPU and not about the query, from the mildest to the worst.
var deviceFaults = []Code{ROMCorrupt, ResetRequired, InterruptFault, InsufficientPower, Lost}

// WorseFaultThan reports whether c is a fault of the GPU itself, and a worse one than other.
func (c Code) WorseFaultThan(other Code) bool {
	return slices.Index(deviceFaults, c) > slices.Index(deviceFaults, other)
}

// Answer is the result of one query. Value means something only if Code is Success.
type Answer[T any] struct {
	Value T    `json:"value,omitzero"`
	Code  Code `json:"code,omitzero"`
}

// Known reports whether there is a value.
func (a Answer[T]) Known() bool { return a.Code == Success }

// Failed reports whether the query applies to this GPU, and still gave no value.
func (a Answer[T]) Failed() bool { return !a.Known() && !a.Code.Inapplicable() }
