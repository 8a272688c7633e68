// Package deviceplugin deploys a stand-in for NVIDIA's device plugin. The program has
// dependencies of its own, so its source is the module test/tools/deviceplugin.
//
// Like the real one it lists the devices once, at its start, and keeps /dev/nvidiactl open.
// It offers those that /var/run/cdi/nvidia.yaml names by UUID as nvidia.com/gpu, hands them
// out as CDI devices, and registers again when kubelet restarts.
package deviceplugin

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The DaemonSet's namespace and name, and the label selector for its pods.
const (
	Namespace = "kube-system"
	Name      = "nvidia-device-plugin"
	Selector  = "name=nvidia-device-plugin-ds"
)

//go:embed daemonset.yaml
var daemonSet string

// Manifest returns the DaemonSet, as YAML, for the lab's guests that have these labels.
func Manifest(nodeSelector map[string]string) string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(nodeSelector)) {
		labels = append(labels, fmt.Sprintf("%q: %q", key, nodeSelector[key]))
	}
	return strings.Replace(daemonSet, "NODE_SELECTOR", strings.Join(labels, ", "), 1)
}
