package gpu

import (
	"slices"
	"strings"

	"okenode/probes/host"
)

// monitors open the GPUs as a computation does, and compute nothing. The kernel truncates a name to 15 bytes.
var monitors = []string{
	"nv-hostengine", "dcgm-exporter", "nvidia-persiste", "nv-fabricmanage", "nvidia-imex", "nvidia-smi",
	"okenode-nvml", "amd-metrics-exp", "gpuagent",
}

// Users returns the processes that compute on a GPU, and those that only have one open. It asks
// no driver: CUDA and ROCm each open a device that a mere query does not.
func Users(h *host.Host) (computing, watching []host.Process) {
	computes := func(file string) bool { return file == "/dev/nvidia-uvm" || file == "/dev/kfd" }
	isGPUDevice := func(file string) bool { return strings.HasPrefix(file, "/dev/nvidia") || computes(file) }
	for _, user := range h.Users(isGPUDevice) {
		if slices.ContainsFunc(user.Files, computes) && !slices.Contains(monitors, user.Name) {
			computing = append(computing, user.Process)
		} else {
			watching = append(watching, user.Process)
		}
	}
	return computing, watching
}
