// Package toolkit is a stand-in for the NVIDIA Container Toolkit's runtime.
package toolkit

import "embed"

// Trace is the file in which the runtime notes each call, with the runtime that it handed over to.
const Trace = "/run/nvidia-container-runtime-standin.log"

// Files holds the toolkit's files under root/.
//
//go:embed root
var Files embed.FS
